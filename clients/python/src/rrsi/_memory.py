"""What an agent recalls."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from rrsi import _records
from rrsi._http import Api
from rrsi._sender import Record

Signal = Literal["retry", "undo", "thumbs_up", "thumbs_down"]
LessonKind = Literal["rule", "workflow_step", "prompt_example"]


@dataclass(frozen=True)
class Lesson:
    """Advice that a person has approved."""

    id: str
    when: str
    do: str
    verification: str
    confidence: float


@dataclass(frozen=True)
class Episode:
    """An earlier session. Its summary is logged text, which nobody has approved."""

    session_id: str
    summary: str
    succeeded: bool


@dataclass(frozen=True)
class Recalled:
    """Empty if rrsi did not answer."""

    lessons: tuple[Lesson, ...] = ()
    episodes: tuple[Episode, ...] = ()
    working_memory: str | None = None

    @property
    def advice(self) -> str:
        """The lessons, as lines for a prompt."""
        return "\n".join(f"When: {one.when}\nDo: {one.do}\nCheck: {one.verification}" for one in self.lessons)


def recall(api: Api, request: Mapping[str, object]) -> Recalled:
    answer = api.ask("/v1/recall", request)
    if answer is None:
        return Recalled()
    return Recalled(
        tuple(
            Lesson(one["id"], one["when"], one["do"], one["verification"], one["confidence"])
            for one in answer["lessons"]
        ),
        tuple(Episode(one["session_id"], one["summary"], one["succeeded"]) for one in answer["episodes"]),
        answer["working_memory"],
    )


def signal(session_id: str, kind: Signal) -> Record:
    if kind not in get_args(Signal):
        raise ValueError(f"a signal is one of {', '.join(get_args(Signal))}, not {kind!r}")
    return _records.record(session_id, {"signal": kind})


def judgement(session_id: str, kind: Literal["used", "useless"], memories: Iterable[Lesson | Episode]) -> Record:
    named = list(memories)
    lessons = [one.id for one in named if isinstance(one, Lesson)]
    episodes = [one.session_id for one in named if isinstance(one, Episode)]
    return _records.record(session_id, {"signal": kind, "lessons": lessons, "episodes": episodes})
