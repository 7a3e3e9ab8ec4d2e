"""A refund agent on LangGraph, traced by OpenInference."""

import time
from typing import Any

import openai
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
from pydantic import SecretStr

import openai_stand_in

# OpenInference traces the model calls. The client's own instrumentation would trace each again, in a trace of its own.
OpenAIInstrumentor().uninstrument()  # type: ignore[no-untyped-call]
calls: list[tuple[str, bool]] = []


@tool
def find_order(order_id: int) -> str:
    """Looks an order up."""
    calls.append(("find_order", order_id == 0))
    if order_id == 0:
        raise LookupError("there is no order 0")
    return f"order {order_id}: $40"


@tool
def refund(order_id: int) -> str:
    """Pays an order back. It stops the graph until a person agrees, which is no failure."""
    calls.append(("refund", False))
    return f"refunded, {interrupt(f'Refund order {order_id}?')}"


def script(messages: list[openai_stand_in.Message]) -> str | tuple[str, dict[str, int]]:
    turn = sum(message["role"] == "assistant" for message in messages)
    tool_calls = [("find_order", {"order_id": 0}), ("find_order", {"order_id": 7}), ("refund", {"order_id": 7})]
    return tool_calls[turn] if turn < len(tool_calls) else "You have your $40 back."


model = ChatOpenAI(
    model="gpt-4o-mini", base_url=openai_stand_in.start(script), api_key=SecretStr("unused"), max_retries=0
).bind_tools([find_order, refund])


def think(state: MessagesState) -> dict[str, Any]:
    return {"messages": [model.invoke(state["messages"])]}


graph = StateGraph(MessagesState)
graph.add_node("think", think).add_node("tools", ToolNode([find_order, refund], handle_tool_errors=True))
graph.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")
agent = graph.compile(checkpointer=InMemorySaver(), name="refunds")


def converse(thread_id: str, question: str) -> list[tuple[int, int]]:
    """Returns the tokens in and out of each model call."""
    config: RunnableConfig = {"configurable": {"thread_id": thread_id}}
    try:
        state = agent.invoke({"messages": [HumanMessage(question)]}, config)
    except openai.RateLimitError:
        return [(0, 0)]
    if "__interrupt__" in state:
        state = agent.invoke(Command(resume="as agreed"), config)
    usages = [message.usage_metadata for message in state["messages"] if isinstance(message, AIMessage)]
    return [(usage["input_tokens"], usage["output_tokens"]) for usage in usages if usage]


if __name__ == "__main__":
    for question in ["Please refund my order.", "I want my money back.", *openai_stand_in.TROUBLE]:
        thread_id = f"thread-{time.time_ns()}"
        used = converse(thread_id, question)
        tokens_in, tokens_out = (sum(tokens) for tokens in zip(*used, strict=True))
        print(f"{thread_id}: {len(used)} model calls, {tokens_in} tokens in, {tokens_out} out")
    print(f"{len(calls)} tool calls, {sum(failed for _, failed in calls)} failed")
