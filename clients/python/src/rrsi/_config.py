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

    def for_session(self, session_id: str) -> Config:
        flag = self._api.ask(self._path, {"context": {"targetingKey": session_id}})
        if flag is None:
            # Nothing judges a trial while rrsi is down, so its config must not spread to every session.
            return copy.deepcopy(self._last_promoted or self._last or self._defaults)
        self._last = config = Config(flag["value"], flag["variant"])
        if flag["metadata"]["promoted"]:
            self._last_promoted = config
        return copy.deepcopy(config)
