"""A scripted reply as each runtime's model API streams it, and the tool output that a request carries."""

import json


def anthropic(reply, calls, number):
    usage = {"input_tokens": 100, "output_tokens": 10}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "m", "content": []}
    yield {"type": "message_start", "message": {**message, "stop_reason": None, "usage": usage}}
    blocks = []
    if reply.think:
        thought = {"type": "thinking_delta", "thinking": reply.think}
        signature = {"type": "signature_delta", "signature": "bW9jaw=="}
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, [thought, signature]))
    if reply.text:
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": reply.text}]))
    for call in calls:
        use = {"type": "tool_use", "id": f"toolu_{number}", "name": call["name"], "input": {}}
        blocks.append((use, [{"type": "input_json_delta", "partial_json": json.dumps(call["args"])}]))
    for index, (block, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "usage": usage,
        "delta": {"stop_reason": "tool_use" if calls else "end_turn"},
    }
    yield {"type": "message_stop"}


def responses(reply, calls, number):
    yield {"type": "response.created", "response": {"id": f"resp_{number}"}}
    items = []
    if reply.think:
        summary = [{"type": "summary_text", "text": reply.think}]
        items.append(
            {"type": "reasoning", "id": f"rs_{number}", "encrypted_content": "bW9jaw==", "summary": summary}
        )
    if reply.text:
        phase, content = (
            "commentary" if calls else "final_answer",
            [{"type": "output_text", "text": reply.text}],
        )
        items.append(
            {
                "type": "message",
                "id": f"msg_{number}",
                "role": "assistant",
                "phase": phase,
                "content": content,
            }
        )
    for call in calls:
        item = {"call_id": f"call_{number}", **{key: value for key, value in call.items() if key != "args"}}
        if "input" in call:
            items.append({"type": "custom_tool_call", **item})
        else:
            items.append({"type": "function_call", "arguments": json.dumps(call["args"]), **item})
    for index, item in enumerate(items):
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    yield {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}}


def gemini(reply, calls, number):
    parts = [{"text": f"**Planning** {reply.think}", "thought": True}] * bool(reply.think)
    parts += [{"text": reply.text}] * bool(reply.text)
    parts += [{"functionCall": call, "thoughtSignature": "bW9jaw=="} for call in calls]
    usage = {"promptTokenCount": 30_000, "candidatesTokenCount": 10, "totalTokenCount": 30_010}
    for part in parts:
        end = {"finishReason": "STOP"} if part is parts[-1] else {}
        candidate = {"index": 0, "content": {"role": "model", "parts": [part]}, **end}
        yield {"candidates": [candidate], "responseId": f"resp_{number}", "usageMetadata": usage}


def chat(reply, calls, number):
    def chunk(delta, finish=None, **more):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {
            "id": f"chat_{number}",
            "object": "chat.completion.chunk",
            "model": "m",
            "choices": [choice],
            **more,
        }

    yield chunk({"role": "assistant"})
    if reply.think:
        yield chunk({"reasoning_content": reply.think})
    if reply.text:
        yield chunk({"content": reply.text})
    for call in calls:
        function = {"name": call["name"], "arguments": json.dumps(call["args"])}
        yield chunk(
            {"tool_calls": [{"index": 0, "id": f"call_{number}", "type": "function", "function": function}]}
        )
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    yield chunk({}, "tool_calls" if calls else "stop", usage=usage)


BY_PATH = {
    "/messages": anthropic,
    "/responses": responses,
    ":streamGenerateContent": gemini,
    "/chat/completions": chat,
}


def history(request):
    return request.get("messages") or request.get("input") or request.get("contents") or []


def last_output(request):
    """The latest tool result, as the model would read it."""
    outputs = []
    for message in history(request):
        content = message.get("content") or message.get("parts") or []
        if message.get("role") == "tool":
            outputs.append(content)
        elif message.get("type", "").endswith("_call_output"):
            outputs.append(message["output"])
        elif isinstance(content, list):
            outputs += [block["content"] for block in content if block.get("type") == "tool_result"]
            answers = (part["functionResponse"]["response"] for part in content if "functionResponse" in part)
            outputs += [answer.get("output") or str(answer) for answer in answers]
    blocks = outputs[-1] if outputs else ""
    return (
        blocks
        if isinstance(blocks, str)
        else "\n".join(_unwrapped(block.get("text", "")) for block in blocks)
    )


def _unwrapped(text):
    """A script in Codex prints a command's result as JSON."""
    return json.loads(text)["output"] if text.startswith('{"chunk_id"') else text
