"""Save a conversation of the OpenAI Agents SDK. Run it inside a Git repository."""

from agents import Agent, Model, ModelResponse, Runner, Usage, function_tool, set_tracing_disabled
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseReasoningItem

import pointgit


@function_tool
def count_retries() -> int:
    """Count the retries in the logs."""
    return 3


class FakeModel(Model):
    """Stand in for a real model: call the tool, then answer."""

    async def get_response(self, system_instructions, input, *args, **kwargs):
        if input[-1].get("role") == "user":
            thought = {"type": "summary_text", "text": "Hidden reasoning."}
            call = {"call_id": f"call-{len(input)}", "name": "count_retries", "arguments": "{}"}
            output = [
                ResponseReasoningItem(type="reasoning", id=f"r-{len(input)}", summary=[thought]),
                ResponseFunctionToolCall(type="function_call", **call),
            ]
        else:
            text = {"type": "output_text", "text": "Three.", "annotations": []}
            reply = {"id": f"m-{len(input)}", "role": "assistant", "status": "completed", "content": [text]}
            output = [ResponseOutputMessage(type="message", **reply)]
        return ModelResponse(output=output, usage=Usage(), response_id=None)

    def stream_response(self, *args, **kwargs):
        raise NotImplementedError


set_tracing_disabled(True)
agent = Agent(name="helper", instructions="Hidden instructions.", model=FakeModel(), tools=[count_retries])
history = []

with pointgit.open(".") as repo:
    session = repo.session("chat-1", agent="openai-agents")
    for prompt in ("How many retries?", "Are you sure?"):
        history = Runner.run_sync(agent, [*history, {"role": "user", "content": prompt}]).to_input_list()
        session.stash(messages=history)
