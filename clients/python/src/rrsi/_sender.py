"""Sends records from a thread of its own, until they are committed. A resend counts once."""

from __future__ import annotations

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rrsi._http import Api, Refused, Unreachable, log

LINGER_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 10.0
BATCH_BYTES = 4 << 20


class Record(NamedTuple):
    session_id: str
    line: bytes


# Returns once the records are safe; raises Unreachable or Refused.
Transport = Callable[[Sequence[Record]], None]


def over_http(api: Api) -> Transport:
    def send(records: Sequence[Record]) -> None:
        answer = api.post("/v1/steps", b"\n".join(record.line for record in records), "application/x-ndjson")
        for rejection in answer["rejections"]:
            log.error("rrsi rejected %d records: %s", rejection["count"], rejection["reason"])

    return send


class Sender:
    def __init__(self, transport: Transport, max_bytes: int) -> None:
        self._transport, self._max_bytes = transport, max_bytes
        self._reset()
        _senders.add(self)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._queue: deque[Record] = deque()
        self._bytes = 0
        self._thread: threading.Thread | None = None
        self._failures = 0
        self._is_hurried = False
        self.dropped = 0

    def add(self, record: Record) -> None:
        """Never waits for the network. A full buffer loses the new record, not the agent's time."""
        with self._changed:
            if self._bytes + len(record.line) > self._max_bytes:
                if not self.dropped:
                    log.error("rrsi is not taking records and the buffer is full, so some are dropped")
                self.dropped += 1
                return
            self._queue.append(record)
            self._bytes += len(record.line)
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="rrsi-sender", daemon=True)
                self._thread.start()
            if len(self._queue) == 1:
                self._changed.notify_all()

    def flush(self, timeout: float) -> bool:
        """Sends at once, and waits until all is committed, an attempt has failed, or the time is up."""
        with self._changed:
            failures, self._is_hurried = self._failures, True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._queue or self._failures > failures, timeout)
            return not self._queue

    @property
    def waiting(self) -> int:
        return len(self._queue)

    def _run(self) -> None:
        wait = LINGER_SECONDS
        while True:
            batch = self._next_batch(wait)
            try:
                self._transport(batch)
            except Refused as error:
                log.error("rrsi refused %d records: %s", len(batch), error)
                self._settle(batch, dropped=len(batch))
            except Exception as error:
                if wait == LINGER_SECONDS:
                    log.warning(
                        "records wait until rrsi takes them: %s", error, exc_info=not isinstance(error, Unreachable)
                    )
                wait = min(2 * wait, LONGEST_WAIT_SECONDS)
                self._fail()
            else:
                wait = LINGER_SECONDS
                self._settle(batch, dropped=0)

    def _next_batch(self, wait: float) -> list[Record]:
        with self._changed:
            self._changed.wait_for(lambda: self._queue)
            has_backlog = wait == LINGER_SECONDS and self._bytes >= BATCH_BYTES
            self._changed.wait_for(lambda: self._is_hurried or has_backlog, wait)
            batch: list[Record] = []
            size = 0
            for record in self._queue:
                if size >= BATCH_BYTES:
                    break
                batch.append(record)
                size += len(record.line)
            return batch

    def _settle(self, batch: list[Record], dropped: int) -> None:
        with self._changed:
            self._bytes -= sum(len(self._queue.popleft().line) for _ in batch)
            self.dropped += dropped
            self._is_hurried = self._is_hurried and bool(self._queue)
            self._changed.notify_all()

    def _fail(self) -> None:
        with self._changed:
            self._failures += 1
            self._is_hurried = False
            self._changed.notify_all()


_senders: weakref.WeakSet[Sender] = weakref.WeakSet()


def _forget_parents_records() -> None:
    """A forked child has no sender thread, and its parent still sends what was queued."""
    for sender in _senders:
        sender._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_records)
