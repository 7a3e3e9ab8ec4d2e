"""The decorator that times and logs a tool."""

from __future__ import annotations

import functools
import inspect
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast, overload

from rrsi._http import log
from rrsi._records import as_text, error_text
from rrsi._session import current_session

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(*, name: str | None = None, log_text: bool = True) -> Callable[[Function], Function]: ...
def tool(
    function: Function | None = None, /, *, name: str | None = None, log_text: bool = True
) -> Function | Callable[[Function], Function]:
    """Logs each call of a function or coroutine as a step of the current session.

    With `log_text=False` its arguments and result are left out, and of an exception only the type is kept.
    """

    def decorate(function: Function) -> Function:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator has no one result to log; log it with Session.tool_call")
        logger = _CallLogger(name or function.__name__, inspect.signature(function), log_text)

        @functools.wraps(function)
        def timed(*args: Any, **kwargs: Any) -> Any:
            with logger.call(args, kwargs) as results:
                results.append(function(*args, **kwargs))
            return results[0]

        @functools.wraps(function)
        async def timed_async(*args: Any, **kwargs: Any) -> Any:
            with logger.call(args, kwargs) as results:
                results.append(await function(*args, **kwargs))
            return results[0]

        return cast(Function, timed_async if inspect.iscoroutinefunction(function) else timed)

    return decorate if function is None else decorate(function)


class _CallLogger:
    def __init__(self, name: str, signature: inspect.Signature, log_text: bool) -> None:
        self._name, self._signature, self._log_text = name, signature, log_text
        self._has_warned = False

    @contextmanager
    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[list[Any]]:
        """Yields a list for the result."""
        results: list[Any] = []
        session = current_session()
        if session is None:
            if not self._has_warned:
                log.warning("%s was called outside a session, and is not logged", self._name)
            self._has_warned = True
            yield results
            return
        # As text now, because the tool may change its arguments.
        given = as_text(self._arguments(args, kwargs)) if self._log_text else None
        began = time.perf_counter()
        finish = functools.partial(session.tool_call, self._name, input=given)
        try:
            yield results
        except BaseException as error:
            message = error_text(error) if self._log_text else type(error).__name__
            finish(output=message, duration_ms=1000 * (time.perf_counter() - began), is_error=True)
            raise
        # `is_error` is left open, so that rrsi still recognizes an error that is returned.
        finish(output=results[0] if self._log_text else None, duration_ms=1000 * (time.perf_counter() - began))

    def _arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        try:
            bound = self._signature.bind(*args, **kwargs).arguments
        except TypeError:
            return [args, kwargs]
        return {name: value for name, value in bound.items() if name not in ("self", "cls")}
