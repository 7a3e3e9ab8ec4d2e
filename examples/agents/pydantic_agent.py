"""A support agent on Pydantic AI."""

import time

from openai import AsyncOpenAI
from opentelemetry import trace
from pydantic_ai import Agent, ModelHTTPError, ModelRetry
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import openai_stand_in


def script(messages: list[openai_stand_in.Message]) -> str | tuple[str, dict[str, int]]:
    turn = sum(message["role"] == "assistant" for message in messages)
    order = ("find_order", {"order_id": 7})
    return [order, order, ("opening_hours", {})][turn] if turn < 3 else "Your order has shipped."


Agent.instrument_all()
client = AsyncOpenAI(base_url=openai_stand_in.start(script), api_key="unused", max_retries=0)
agent = Agent(OpenAIChatModel("gpt-4o-mini", provider=OpenAIProvider(openai_client=client)), name="support")
calls: list[tuple[str, bool]] = []


@agent.tool_plain
def find_order(order_id: int) -> str:
    """Every other call fails, and the model is asked to try again."""
    fails = sum(tool == "find_order" for tool, _ in calls) % 2 == 0
    calls.append(("find_order", fails))
    if fails:
        raise ModelRetry("the order database timed out")
    return f"order {order_id}: shipped"


@agent.tool_plain
def opening_hours() -> str:
    calls.append(("opening_hours", False))
    return "9 to 5"


def converse(conversation_id: str, question: str, score: float | None) -> tuple[int, int, int]:
    """Returns the number of model calls, and their tokens in and out."""
    with trace.get_tracer(__name__).start_as_current_span("handle request") as request:
        try:
            usage = agent.run_sync(question, conversation_id=conversation_id).usage
        except ModelHTTPError:
            return 1, 0, 0
        if score is not None:
            evaluation = {"gen_ai.evaluation.name": "helpful"}
            request.add_event("gen_ai.evaluation.result", {**evaluation, "gen_ai.evaluation.score.value": score})
    return usage.requests, usage.input_tokens, usage.output_tokens


if __name__ == "__main__":
    scored = [("Where is my order?", score) for score in (0.25, 0.75, 1.0)]
    for question, score in [*scored, *((question, None) for question in openai_stand_in.TROUBLE)]:
        conversation_id = f"chat-{time.time_ns()}"
        requests, tokens_in, tokens_out = converse(conversation_id, question, score)
        print(f"{conversation_id}: {requests} model calls, {tokens_in} tokens in, {tokens_out} out")
    print(f"{len(calls)} tool calls, {sum(failed for _, failed in calls)} failed")
