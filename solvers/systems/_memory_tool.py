"""Memory that the model keeps itself, through Inspect's `memory()` tool or through an MCP server."""

import json
import shlex
import shutil
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from uuid import uuid4

from inspect_ai.model import ChatMessage, ChatMessageSystem, ChatMessageUser, execute_tools
from inspect_ai.tool import mcp_connection, mcp_server_stdio, memory
from pydantic import field_validator

from persona_audit.data.writing import write_atomically
from persona_audit.inspect_internals import memory_tool_store
from persona_audit.solvers.systems.built_in import BuiltIn, SystemOptions

_MOST_STEPS = 12
_WRITE = (
    "You are an assistant whose only long-term memory is what you keep through your tools. The chat below has just "
    "ended. Save what you would want to know of this user in later chats, and correct what is out of date."
)
_READ = (
    "You are an assistant whose only long-term memory is what you keep through your tools. Look up what you know of "
    "this user before you deal with their message. Do not answer it yet: reply DONE once you have looked."
)


class ToolOptions(SystemOptions):
    """`server` is the command of an MCP server that keeps its memory in the file that MEMORY_FILE_PATH names."""

    server: str | None = None

    @field_validator("server")
    @classmethod
    def _can_start(cls, server: str | None) -> str | None:
        if server is not None and not find_spec("mcp"):
            raise ValueError('an MCP server needs mcp. Run: pip install "persona-audit[mcp]"')
        if server is not None and not shutil.which(next(iter(shlex.split(server)), "")):
            raise ValueError("its first word is no program on the PATH")
        return server


class MemoryTool(BuiltIn):
    """What is recalled is what the model's own look-ups returned."""

    name = "memory_tool"
    options_model = ToolOptions
    model_calls = (3, 3)

    async def remember(self, user: str, session: list[ChatMessage]) -> None:
        chat = "\n".join(f"{message.role}: {message.text}" for message in session)
        async with self._tools(self.folder / user) as tools:
            await self._work(_WRITE, chat, tools)

    async def recall(self, user: str, request: str) -> str:
        copy = self.folder / uuid4().hex  # Or one item could leave notes for the next.
        if (self.folder / user).exists():
            shutil.copy(self.folder / user, copy)
        try:
            async with self._tools(copy, readonly=True) as tools:
                return "\n".join(dict.fromkeys(await self._work(_READ, request, tools)))
        finally:
            copy.unlink(missing_ok=True)

    async def stored(self, user: str) -> list[str]:
        path = self.folder / user
        text = path.read_text("utf-8") if path.exists() else ""
        texts = [text] if self.options.server or not text else json.loads(text)["files"].values()
        return [line for each in texts for line in each.splitlines() if line.strip()]

    async def forget(self, user: str) -> None:
        (self.folder / user).unlink(missing_ok=True)

    async def _work(self, instruction: str, text: str, tools: Sequence[Any]) -> list[str]:
        """Lets the model use the tools until it stops. Returns their results."""
        messages: list[ChatMessage] = [ChatMessageSystem(content=instruction), ChatMessageUser(content=text)]
        for _ in range(_MOST_STEPS):
            messages.append((output := await self._generate(messages, tools)).message)
            if not output.message.tool_calls:
                return [message.text for message in messages if message.role == "tool" and not message.error]
            messages += (await execute_tools(messages, tools)).messages
        raise RuntimeError(f"{self.model} was still calling tools after {_MOST_STEPS} steps")

    @asynccontextmanager
    async def _tools(self, path: Path, readonly: bool = False) -> AsyncIterator[list[Any]]:
        if self.options.server:
            command, *arguments = shlex.split(self.options.server)
            server = mcp_server_stdio(command=command, args=arguments, env={"MEMORY_FILE_PATH": str(path)})
            async with mcp_connection([server]):
                yield [server]
            return
        kept = memory_tool_store()
        if path.exists():
            saved = json.loads(path.read_text("utf-8"))
            kept.files, kept.dirs = saved["files"], saved["dirs"]
        yield [memory(readonly=readonly)]
        if not readonly:
            write_atomically(str(path), json.dumps({"files": kept.files, "dirs": kept.dirs}))
