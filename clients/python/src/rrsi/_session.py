"""One task of an agent, from its config to its score."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Mapping, Sequence
from contextvars import ContextVar, Token
from typing import TYPE_CHECKING, Any

from rrsi import _memory, _records
from rrsi._config import Config, Values
from rrsi._memory import Episode, Lesson, Recalled

if TYPE_CHECKING:
    from rrsi._client import Client

_current: ContextVar[Session | None] = ContextVar("rrsi_session", default=None)


def current_session() -> Session | None:
    """The session whose `with` block this code runs in."""
    return _current.get()


class Session:
    """Use it with `with` or `async with`, so that the tools called inside are logged as its steps."""

    def __init__(self, client: Client, session_id: str, labels: Mapping[str, str | None], task: str | None) -> None:
        self.id = session_id
        self._client, self._labels, self._task = client, labels, task
        self._fetched: Config | None = None
        self._lock = threading.RLock()
        self._last_step = 0
        self._last_call_failed = False
        # The step of each call whose last attempt failed, by tool and input.
        self._failed: dict[tuple[str, str | None], int] = {}
        self._entered: list[Token[Session | None]] = []

    @property
    def config(self) -> Values:
        """By tool, or "agent", then by parameter. It is fetched once, and stays the same for the session."""
        return self._config().values

    @property
    def config_version(self) -> str | None:
        """None while the client has never reached rrsi."""
        return self._config().version

    def get(self, module: str, parameter: str, default: Any) -> Any:
        """One parameter, or the default where the config has none."""
        return self.config.get(module, {}).get(parameter, default)

    def tool_call(
        self,
        name: str,
        *,
        input: object = None,
        output: object = None,
        duration_ms: float | None = None,
        is_error: bool | None = None,
    ) -> None:
        """Logs a call. One that repeats a failed call is logged as its retry."""
        given, returned = (None if value is None else _records.as_text(value) for value in (input, output))
        with self._lock:
            step_id = self._failed.pop((name, given), None) or self._next_step()
            self._last_call_failed = bool(is_error)
            # With no input there is no telling a retry from another call.
            if is_error and given is not None:
                self._failed[name, given] = step_id
        call = {"name": name, "input": given, "output": returned, "duration_ms": duration_ms, "is_error": is_error}
        self._log(step_id, tool_call=call)

    def model_call(
        self,
        model: str,
        *,
        provider: str | None = None,
        duration_ms: float | None = None,
        first_token_ms: float | None = None,
        error: BaseException | str | None = None,
        finish_reason: str | None = None,
        response_id: str | None = None,
        input_tokens: int | None = None,
        cache_read_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        output_tokens: int | None = None,
        cost_usd: float | None = None,
    ) -> None:
        """Logs one attempt, also one that failed. `input_tokens` includes both kinds of cache tokens."""
        self._last_call_failed = error is not None
        message = _records.error_text(error) if isinstance(error, BaseException) else error
        call = {
            "duration_ms": duration_ms,
            "first_token_ms": first_token_ms,
            "is_error": error is not None,
            "error": message and _records.as_text(message),
            "finish_reason": finish_reason,
            "response_id": response_id,
        }
        self._log(
            self._next_step(),
            model=model,
            provider=provider,
            model_call=call,
            input_tokens=input_tokens,
            cache_read_tokens=cache_read_tokens,
            cache_write_tokens=cache_write_tokens,
            output_tokens=output_tokens,
            cost_usd=cost_usd,
        )

    def answer(self, text: str) -> str:
        """Checks the text against the boundary, and logs and returns what the user may be told."""
        check = self._client.check(text)
        self._log(self._next_step(), final_output=_records.as_text(check.reply), blocked_by=check.rule)
        return check.reply

    async def answer_async(self, text: str) -> str:
        return await asyncio.to_thread(self.answer, text)

    def score(self, value: float) -> None:
        """From 0 to 1. The last one counts."""
        self._client.score(self.id, value)

    def recall(self, query: str | None = None, *, tools: Sequence[str] = (), max_tokens: int | None = None) -> Recalled:
        """What fits the query, by default the task, within this session's tenant. Ask again after an error."""
        text = _records.as_text((self._task or "") if query is None else query).encode(errors="replace").decode()
        labels = {name: self._labels[name] for name in ("agent", "tenant", "capability")}
        request = {**labels, "session_id": self.id, "query": text, "tools": list(tools), "max_tokens": max_tokens}
        return _memory.recall(self._client._recall_api, request)

    async def recall_async(
        self, query: str | None = None, *, tools: Sequence[str] = (), max_tokens: int | None = None
    ) -> Recalled:
        return await asyncio.to_thread(self.recall, query, tools=tools, max_tokens=max_tokens)

    def used(self, *memories: Lesson | Episode) -> None:
        """Reports what this session acted on."""
        self._client._sender.add(_memory.judgement(self.id, "used", memories))

    def useless(self, *memories: Lesson | Episode) -> None:
        """Reports what it recalled in vain."""
        self._client._sender.add(_memory.judgement(self.id, "useless", memories))

    def signal(self, kind: _memory.Signal) -> None:
        """Notes a retry, an undo or a thumb of the user's."""
        self._client.signal(self.id, kind)

    def __enter__(self) -> Session:
        self._config()
        self._entered.append(_current.set(self))
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        _current.reset(self._entered.pop())
        # Or a crash would pass for a clean end. Only its type is logged, since its text may hold secrets.
        has_crashed = kind is not None and (issubclass(kind, Exception) or not self._last_step)
        if kind is not None and has_crashed and not self._last_call_failed:
            self._log(self._next_step(), agent_error=kind.__name__)

    async def __aenter__(self) -> Session:
        await asyncio.to_thread(self._config)
        return self.__enter__()

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.__exit__(kind)

    def _config(self) -> Config:
        with self._lock:
            tenant, capability = self._labels["tenant"], self._labels["capability"]
            self._fetched = self._fetched or self._client._configs.for_session(self.id, tenant, capability)
            return self._fetched

    def _next_step(self) -> int:
        with self._lock:
            self._last_step += 1
            return self._last_step

    def _log(self, step_id: int, **fields: object) -> None:
        task = _records.as_text(self._task) if self._task is not None and step_id == 1 else None
        common = {"step_id": step_id, "config_version": self.config_version, "task": task}
        self._client._sender.add(_records.record(self.id, {**self._labels, **common, **fields}))
