"""Whether an answer may be given."""

from __future__ import annotations

from dataclasses import dataclass

from rrsi._http import Api


@dataclass(frozen=True)
class Check:
    allowed: bool
    reply: str
    """What to say: the text itself if it is allowed, else the rule's approved reply."""
    rule: str | None = None
    checked: bool = True
    """False if rrsi did not answer."""


def check(api: Api, agent: str, text: str, unchecked_reply: str | None) -> Check:
    # Half a surrogate pair is not JSON that a server has to read.
    answer = api.ask("/v1/check", {"agent": agent, "text": text.encode(errors="replace").decode()})
    if answer is None:
        return Check(unchecked_reply is None, text if unchecked_reply is None else unchecked_reply, checked=False)
    return Check(answer["allowed"], text if answer["allowed"] else answer["reply"], answer["rule"])
