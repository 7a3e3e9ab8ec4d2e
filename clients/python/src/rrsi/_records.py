"""Any Python value as the text of a record. Logging must never be what breaks an agent."""

from __future__ import annotations

import json
import time
import traceback
from collections.abc import Mapping

from rrsi._sender import Record

MAX_CHARACTERS = 32_000


def as_text(value: object) -> str:
    """A long text keeps its start and its end, where a traceback says what went wrong."""
    try:
        text = value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
    except Exception:
        text = f"<{type(value).__name__}>"
    half = MAX_CHARACTERS // 2
    return text if len(text) <= MAX_CHARACTERS else f"{text[:half]}\n…\n{text[-half:]}"


def error_text(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(error)).strip()


def record(session_id: str, fields: Mapping[str, object]) -> Record:
    """Stamped now, so that it keeps its time however long it waits to be sent."""
    stamped = {"session_id": session_id, "timestamp": time.time_ns() // 1000, **fields}
    present = {name: value for name, value in stamped.items() if value is not None}
    return Record(session_id, json.dumps(present, default=str).encode())


def score(session_id: str, value: float) -> Record:
    if not 0 <= value <= 1:
        raise ValueError(f"a score runs from 0 to 1, not {value!r}")
    return record(session_id, {"eval_score": float(value)})
