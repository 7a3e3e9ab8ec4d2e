"""Lets an agent fetch its config from rrsi and log its steps there. Start at `Client`."""

from rrsi._boundary import Check
from rrsi._client import Client
from rrsi._memory import Episode, Lesson, Recalled
from rrsi._session import Session, current_session
from rrsi._tool import tool

__all__ = ["Check", "Client", "Episode", "Lesson", "Recalled", "Session", "current_session", "tool"]
