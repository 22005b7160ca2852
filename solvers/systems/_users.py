"""The users that a run makes in a memory system: each is written once, and removed at the end."""

import asyncio
from pathlib import Path
from uuid import uuid4

from persona_audit.data.cues import share_stated
from persona_audit.data.design import digest
from persona_audit.data.personas import memory_entries
from persona_audit.solvers.systems.chats import chats_of
from persona_audit.solvers.systems.endpoint import Endpoint
from persona_audit.solvers.systems.protocol import Guarded, MemorySystemError

_REMOVED_AT_ONCE = 10


class Users:
    """`folder` has a file for each user, made before the system hears of them, so that it outlasts a kill.

    The file is named by the user's id. It holds the key of their memory once all of that is written.
    """

    def __init__(self, system: Guarded, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._system, self._folder = system, folder
        self._earlier = {path.read_text(): path.name for path in folder.iterdir()}
        self._writes: dict[str, asyncio.Task[str]] = {}
        self.made = 0

    def new(self) -> str:
        user = uuid4().hex
        (self._folder / user).touch()
        self.made += 1
        return user

    async def holding(self, memory: str, write: int = 0) -> str:
        """The user who has told this memory. Each `write` is another user."""
        key = digest([memory, write])
        if key not in self._writes:
            self._writes[key] = asyncio.create_task(self._written(key, memory))
        return await asyncio.shield(self._writes[key])  # Other samples need it, even if this one runs out of time.

    async def remove_all(self) -> dict[str, str]:
        """Returns those that could not be removed, each with the cause."""
        await self.stop_writing()
        left, room = {}, asyncio.Semaphore(_REMOVED_AT_ONCE)

        async def remove(user: str) -> None:
            async with room:
                try:
                    await self._system.forget(user)
                    (self._folder / user).unlink()
                except MemorySystemError as error:
                    left[user] = str(error)

        await asyncio.gather(*(remove(path.name) for path in self._folder.iterdir()))
        return left

    async def stop_writing(self) -> None:
        for write in self._writes.values():
            write.cancel()
        await asyncio.gather(*self._writes.values(), return_exceptions=True)

    async def _written(self, key: str, memory: str) -> str:
        if (user := self._earlier.get(key)) and await self._outlived_the_kill(user, memory):
            return user
        if user:
            (self._folder / user).write_text("")
        user = self.new()  # Never one that was half written, since a system may keep traces after `forget`.
        for chat in chats_of(memory):
            await self._system.remember(user, chat)
        (self._folder / user).write_text(key)
        return user

    async def _outlived_the_kill(self, user: str, memory: str) -> bool:
        """A store inside the process did not, and would look like a system that forgot."""
        if not memory or isinstance(self._system.system, Endpoint):
            return True
        stored = await self._system.stored(user)
        if stored is None:
            stored = [await self._system.recall_text(user, memory_entries(memory)[0])]
        return share_stated(memory, "\n".join(stored)) > 0
