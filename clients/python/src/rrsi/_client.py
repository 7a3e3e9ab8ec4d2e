"""One agent's link to rrsi."""

from __future__ import annotations

import asyncio
import atexit
import json
import os
import uuid
from collections.abc import Mapping
from typing import Any

from rrsi import _boundary, _memory, _records
from rrsi._boundary import Check
from rrsi._config import Configs, Values
from rrsi._http import Api, Refused, Unreachable, log
from rrsi._sender import Sender, Transport, over_http
from rrsi._session import Session

DEFAULT_URL = "http://127.0.0.1:8790"
COMMIT_TIMEOUT_SECONDS = 60.0
EXIT_TIMEOUT_SECONDS = 5.0


class Client:
    """Safe to share between threads and tasks, and across a fork. Nothing here raises because rrsi is down.

    Args:
        agent: Its name in task_config.yaml.
        url: Of `rrsi serve`. By default RRSI_URL, or else the default address.
        token: The agent token. By default RRSI_TOKEN.
        environment: Where it runs, such as "staging". Only production starts and decides rollouts.
        release: The version of the agent's own code.
        defaults: The config to run on until rrsi has first been reached.
        kafka: Send steps to this kafka://host:port/topic, and not over HTTP.
        kafka_settings: librdkafka properties for that.
        unchecked_reply: What to say when rrsi cannot check an answer. By default the answer itself.
        timeout: How many seconds to wait for a config, a check or a recall.
        buffer_mib: How much to hold while rrsi is down.
    """

    def __init__(
        self,
        agent: str,
        url: str | None = None,
        *,
        token: str | None = None,
        environment: str | None = None,
        release: str | None = None,
        defaults: Values | None = None,
        kafka: str | None = None,
        kafka_settings: Mapping[str, str] | None = None,
        unchecked_reply: str | None = None,
        timeout: float = 1.0,
        buffer_mib: float = 64,
    ) -> None:
        url, token = url or os.environ.get("RRSI_URL") or DEFAULT_URL, token or os.environ.get("RRSI_TOKEN")
        self.agent, self._unchecked_reply = agent, unchecked_reply
        self._labels = {"agent": agent, "environment": environment, "release": release}
        self._api = Api(url, token, timeout)
        # Its own, so that a slow recall pauses no config and no check.
        self._recall_api, self._patient_api = Api(url, token, timeout), Api(url, token, COMMIT_TIMEOUT_SECONDS)
        self._configs = Configs(self._api, agent, defaults or {})
        transport: Transport
        if kafka is None:
            transport = over_http(self._patient_api)
        else:
            from rrsi._kafka import KafkaTransport

            transport = KafkaTransport(kafka, kafka_settings or {})
        self._sender = Sender(transport, int(buffer_mib * 2**20))
        atexit.register(self._flush_at_exit)

    def session(
        self,
        session_id: str | int | None = None,
        *,
        task: str | None = None,
        capability: str | None = None,
        tenant: str | None = None,
        user: str | None = None,
    ) -> Session:
        """A new session, with a random id unless one is given. The id decides its arm in a rollout."""
        labels = {**self._labels, "capability": capability, "tenant": tenant, "user": user}
        return Session(self, uuid.uuid4().hex if session_id is None else str(session_id), labels, task)

    def check(self, text: str) -> Check:
        """Asks whether the text breaks a boundary rule. Logs nothing."""
        return _boundary.check(self._api, self.agent, text, self._unchecked_reply)

    async def check_async(self, text: str) -> Check:
        return await asyncio.to_thread(self.check, text)

    def score(self, session_id: str | int, value: float) -> None:
        """Scores a session from 0 to 1, also long after it has ended."""
        self._sender.add(_records.score(str(session_id), value))

    def signal(self, session_id: str | int, kind: _memory.Signal) -> None:
        """Notes a retry, an undo or a thumb of the user's, also long after the session has ended."""
        self._sender.add(_memory.signal(str(session_id), kind))

    def propose_lesson(
        self,
        *,
        when: str,
        do: str,
        verification: str,
        kind: _memory.LessonKind = "rule",
        tenant: str | None = None,
        capability: str | None = None,
    ) -> dict[str, Any] | None:
        """The decision, or None if rrsi did not answer. At best the lesson then waits for a person.

        Raises:
            ValueError: It is no lesson, as when a text is blank.
        """
        scope = {"tenant": tenant, "capability": capability}
        lesson = {
            "agent": self.agent,
            "scope": scope,
            "kind": kind,
            "when": when,
            "do": do,
            "verification": verification,
        }
        try:
            return dict(self._patient_api.post("/v1/lessons", json.dumps(lesson).encode()))
        except Refused as error:
            raise ValueError(f"rrsi refused the lesson: {error}") from None
        except Unreachable as error:
            log.warning("a lesson may not have reached rrsi: %s", error)
            return None

    def flush(self, timeout: float = 30.0) -> bool:
        """Whether all that was logged has been sent. What has not is still tried later."""
        return self._sender.flush(timeout)

    @property
    def dropped(self) -> int:
        """How many records were lost to a full buffer or a refusal."""
        return self._sender.dropped

    def _flush_at_exit(self) -> None:
        if not self.flush(EXIT_TIMEOUT_SECONDS):
            log.error("%d records did not reach rrsi before this process ended", self._sender.waiting)
