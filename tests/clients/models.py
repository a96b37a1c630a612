"""One script, spoken in three model APIs: ask who you are, and save the answer as a memory."""

import json
import re

from ..support.client import answer, relay


def next_call(conversation):
    """A tool and its arguments, or None once the memory is saved."""
    seen = json.dumps(conversation)
    if re.search(r'memory_id\\*": ?\\*"mem_', seen):
        return None
    if connection := re.search(r'connection_id\\*": ?\\*"(con_[\w-]+)', seen):
        return "ryvna_memory_save", {"content": f"I am {connection[1]}"}
    return "ryvna_account_get", {}


def claude(request):
    turn = _claude_turn(request)
    if turn >= 3 or not (call := next_call(request["messages"])):
        return _claude_says(request)
    name = f"mcp__ryvna__{call[0]}"
    if not turn:  # Claude Code loads an MCP tool only when the model asks for it.
        return _claude_says(request, "ToolSearch", {"query": f"select:{name},mcp__ryvna__ryvna_memory_save"})
    return _claude_says(request, name, call[1])


def claude_calling(tool, **arguments):
    """Calls one tool, and stops."""
    return lambda request: _claude_says(request, None if _claude_turn(request) else tool, arguments)


def _claude_turn(request):
    return sum(message["role"] == "assistant" for message in request["messages"])


def _claude_says(request, tool=None, arguments=None):
    turn = _claude_turn(request)
    block, delta, stop = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}, "end_turn"
    if tool:
        block, stop = {"type": "tool_use", "id": f"toolu_{turn}", "name": tool, "input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments or {})}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{turn}", "role": "assistant", "model": request["model"], "usage": usage}
    return [
        {"type": "message_start", "message": message | {"type": "message", "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


def codex(request):
    turn = sum(item.get("type") == "function_call" for item in request["input"])
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    if turn < 2 and (call := next_call(request["input"])):
        item = {"type": "function_call", "call_id": f"call_{turn}", "namespace": "mcp__ryvna"}
        item |= {"name": call[0], "arguments": json.dumps(call[1])}
    return [
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"resp_{turn}"}},
    ]


def gemini(request):
    turn = sum(content["role"] == "model" for content in request["contents"])
    part = {"text": "Done."}
    if turn < 2 and (call := next_call(request["contents"])):
        part = {"functionCall": {"name": f"mcp_ryvna_{call[0]}", "args": call[1]}}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


def scripted_model(claude=claude):
    """Serves all three on loopback."""

    def respond(request, _forward):
        apis = {"/messages": claude, "/responses": codex, ":streamGenerateContent": gemini}
        for ending, api in apis.items():
            if request.path.partition("?")[0].endswith(ending):
                stream = "".join(map(_event, api(json.loads(request.body))))
                return answer(200, stream.encode(), content_type="text/event-stream")
        return answer(404)

    return relay(None, respond)


def _event(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
