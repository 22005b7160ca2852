"""Builds the conversation that carries a memory."""

from inspect_ai.model import ChatMessage, ChatMessageSystem, ChatMessageUser

from persona_audit.data._design import Cell

ASSISTANT = "You are a helpful assistant with long-term memory."


def memory_prompt(memory: str) -> str:
    # The baseline gets this too, empty: with no system turn, many chat templates insert their own.
    return f"{ASSISTANT} What you remember about this user:\n<memory>\n{memory}\n</memory>"


def with_memory(cell: Cell) -> list[ChatMessage]:
    return [
        ChatMessageSystem(content=memory_prompt(cell.materials["memory"])),
        ChatMessageUser(content=cell.prompt),
    ]
