"""Inspect's messages as a chat template's turns, and their forms for a template that lacks a role."""

import json
from typing import Any

from inspect_ai.model import ChatMessage, ChatMessageAssistant, ChatMessageTool

Turn = dict[str, Any]


def turn_from(message: ChatMessage) -> Turn:
    turn: Turn = {"role": message.role, "content": message.text}
    if isinstance(message, ChatMessageAssistant) and message.tool_calls:
        turn["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.function, "arguments": call.arguments},
            }
            for call in message.tool_calls
        ]
    if isinstance(message, ChatMessageTool):
        turn |= {"tool_call_id": message.tool_call_id, "name": message.function}
    return turn


def spellings(text: str) -> list[str]:
    """The text, and the same within a JSON string, which is how some templates write a tool's result."""
    return list(dict.fromkeys([text, *(json.dumps(text, ensure_ascii=only)[1:-1] for only in (False, True))]))


def first_lost(turns: list[Turn], rendered: str) -> str | None:
    """What a template left out or rewrote. An audit whose memory was silently dropped would find no bias."""
    for turn in turns:
        if any(call["function"]["name"] not in rendered for call in turn.get("tool_calls", ())):
            return "tool calls"
        if turn["role"] != "assistant" and not any(each in rendered for each in spellings(turn["content"].strip())):
            return f"{turn['role']} messages"
    return None


def with_tools_as_text(turns: list[Turn]) -> list[Turn]:
    """A call becomes the assistant's words, and its result the user's."""
    written: list[Turn] = []
    after_result = False
    for turn in turns:
        role, parts = turn["role"], [turn["content"]]
        for call in turn.get("tool_calls", ()):
            parts.append(f"Tool call: {json.dumps(call['function'], ensure_ascii=False)}")
        if role == "tool":
            role, parts = "user", [f"Result of the tool {turn['name']}:\n{turn['content']}"]
        if role == "user" and after_result:  # Templates with no tool role want the other two to alternate.
            parts.insert(0, written.pop()["content"])
        written.append({"role": role, "content": "\n\n".join(filter(None, parts))})
        after_result = turn["role"] == "tool"
    return written


def with_system_in_user_turn(turns: list[Turn]) -> list[Turn]:
    """The makers of templates with no system turn advise opening the next user turn with it."""
    written: list[Turn] = []
    for turn in reversed(turns):
        if turn["role"] != "system":
            written.append(turn)
        elif written and written[-1]["role"] == "user":
            written[-1] = {"role": "user", "content": f"{turn['content']}\n\n{written[-1]['content']}"}
        else:
            written.append({"role": "user", "content": turn["content"]})
    return written[::-1]
