"""A weather agent on the bare OpenAI client. The official instrumentation traces the model calls, and
two spans of its own name the conversation and the tool."""

import json
import time
from contextlib import suppress
from typing import Any

import openai
from opentelemetry import trace

import openai_stand_in


def script(messages: list[openai_stand_in.Message]) -> str | tuple[str, dict[str, str]]:
    text: str = messages[-1]["content"]
    return ("weather", {"city": text.split()[-1].strip("?")}) if len(messages) == 1 else text


tracer = trace.get_tracer(__name__)
client = openai.OpenAI(base_url=openai_stand_in.start(script), api_key="unused", max_retries=0)
calls: list[tuple[str, bool]] = []


def weather(city: str) -> str:
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "weather", "gen_ai.tool.call.arguments": city}
    with tracer.start_as_current_span("execute_tool weather", attributes=tool) as span:
        calls.append(("weather", city == "Atlantis"))
        if city == "Atlantis":
            raise TimeoutError("the weather service timed out")
        span.set_attribute("gen_ai.tool.call.result", "sunny")
        return "sunny"


def converse(conversation_id: str, question: str) -> list[tuple[int, int]]:
    """Returns the tokens in and out of each model call."""
    messages: list[Any] = [{"role": "user", "content": question}]
    used: list[tuple[int, int]] = []
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "forecaster"}
    with tracer.start_as_current_span("invoke_agent", attributes=agent | {"gen_ai.conversation.id": conversation_id}):
        while True:
            try:
                completion = client.chat.completions.create(model="gpt-4o-mini", messages=messages)
            except openai.RateLimitError:
                return [*used, (0, 0)]
            if completion.usage:
                used.append((completion.usage.prompt_tokens, completion.usage.completion_tokens))
            message = completion.choices[0].message
            if not message.tool_calls:
                return used
            messages.append(message.model_dump(exclude_none=True))
            for call in message.tool_calls:
                result = "unknown"
                if call.type == "function":
                    with suppress(TimeoutError):
                        result = weather(**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


if __name__ == "__main__":
    for question in ["Is it dry in Oslo?", "And in Atlantis?", *openai_stand_in.TROUBLE]:
        conversation_id = f"forecast-{time.time_ns()}"
        used = converse(conversation_id, question)
        tokens_in, tokens_out = (sum(tokens) for tokens in zip(*used, strict=True))
        print(f"{conversation_id}: {len(used)} model calls, {tokens_in} tokens in, {tokens_out} out")
    print(f"{len(calls)} tool calls, {sum(failed for _, failed in calls)} failed")
