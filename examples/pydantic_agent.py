"""Save a conversation of pydantic-ai. Run it inside a Git repository."""

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

import pointgit


def count_retries() -> int:
    """Count the retries in the logs."""
    return 3


def fake_model(messages, info):
    """Stand in for a real model: call the tool, then answer."""
    if isinstance(messages[-1].parts[-1], ToolReturnPart):
        return ModelResponse([TextPart("Three.")])
    return ModelResponse([ThinkingPart("Hidden reasoning."), ToolCallPart("count_retries", {})])


agent = Agent(FunctionModel(fake_model), system_prompt="Hidden instructions.", tools=[count_retries])
history = []

with pointgit.open(".") as repo:
    session = repo.session("chat-1", agent="pydantic-ai")
    for prompt in ("How many retries?", "Are you sure?"):
        history = agent.run_sync(prompt, message_history=history).all_messages()
        session.stash(messages=history)
