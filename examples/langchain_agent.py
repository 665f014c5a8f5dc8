"""Save a conversation of LangChain. Run it inside a Git repository."""

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, convert_to_openai_messages

import pointgit


def count_retries() -> int:
    """Count the retries in the logs."""
    return 3


class FakeModel(GenericFakeChatModel):
    def bind_tools(self, tools, **kwargs):
        return self


def replies():
    """Stand in for a real model: call the tool, then answer."""
    for call in ("call-1", "call-2"):
        thought = {"type": "reasoning", "reasoning": "Hidden reasoning."}
        yield AIMessage([thought], tool_calls=[{"id": call, "name": "count_retries", "args": {}}])
        yield AIMessage("Three.")


agent = create_agent(FakeModel(messages=replies()), tools=[count_retries])
history = [SystemMessage("Hidden instructions.")]

with pointgit.open(".") as repo:
    session = repo.session("chat-1", agent="langchain")
    for prompt in ("How many retries?", "Are you sure?"):
        history = agent.invoke({"messages": [*history, HumanMessage(prompt)]})["messages"]
        session.stash(messages=convert_to_openai_messages(history))
