"""The config that a session runs on."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from rrsi._http import Api

Values = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Config:
    values: Values
    version: str | None


class Configs:
    def __init__(self, api: Api, agent: str, defaults: Values) -> None:
        self._api = api
        self._path = f"/ofrep/v1/evaluate/flags/{quote(agent, safe='')}"
        self._defaults = Config(defaults, None)
        self._last_promoted: Config | None = None
        self._last: Config | None = None
        # By tenant and capability, where those have promoted values of their own.
        self._last_scoped: dict[tuple[str | None, str | None], Config] = {}

    def for_session(self, session_id: str, tenant: str | None, capability: str | None) -> Config:
        context = {"targetingKey": session_id, "tenant": tenant, "capability": capability}
        flag = self._api.ask(self._path, {"context": context})
        scope = (tenant, capability)
        if flag is None:
            # Nothing judges a trial while rrsi is down, so its config must not spread to every session.
            return copy.deepcopy(self._last_scoped.get(scope) or self._last_promoted or self._last or self._defaults)
        config, is_promoted = Config(flag["value"], flag["variant"]), flag["metadata"]["promoted"]
        if not flag["metadata"].get("scoped"):
            self._last = config
            if is_promoted:
                self._last_promoted = config
                self._last_scoped.pop(scope, None)
        elif is_promoted:
            self._last_scoped[scope] = config
        return copy.deepcopy(config)
