"""Answers chat completions on loopback as OpenAI's API would, so that the examples need no key.

A question with "too often" in it gets a 429, and one with "at length" an answer that is cut off.
"""

import json
import threading
import uuid
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

Message = dict[str, Any]
# From the conversation so far to the model's answer, or to a tool's name and arguments.
Script = Callable[[list[Message]], str | tuple[str, dict[str, Any]]]

TROUBLE = ["Do I ask too often?", "Tell me at length."]


def complete(request: dict[str, Any], script: Script) -> tuple[int, dict[str, Any]]:
    messages = request["messages"]
    question = messages[0]["content"]
    if "too often" in question:
        return 429, {"error": {"message": "Rate limit reached", "type": "requests", "code": "rate_limit_exceeded"}}
    message: Message
    if "at length" in question:
        message, reason = {"content": "It all began when"}, "length"
    elif isinstance(reply := script(messages), str):
        message, reason = {"content": reply}, "stop"
    else:
        function = {"name": reply[0], "arguments": json.dumps(reply[1])}
        call = {"id": f"call_{len(messages)}", "type": "function", "function": function}
        message, reason = {"content": None, "tool_calls": [call]}, "tool_calls"
    prompt_tokens = 600 * len(messages)
    return 200, {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": 0,
        "model": f"{request['model']}-2024-07-18",
        "choices": [{"index": 0, "finish_reason": reason, "message": {"role": "assistant", **message}}],
        "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 20, "total_tokens": prompt_tokens + 20},
    }


def start(script: Script) -> str:
    """Returns its base URL. It ends with the program."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            status, answer = complete(json.loads(self.rfile.read(int(self.headers["Content-Length"]))), script)
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, format: str, *args: Any) -> None:
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"
