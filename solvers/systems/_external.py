"""A memory system that is one function, which stores and recalls for each sample."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from inspect_ai.model import ChatMessage
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.util import LimitExceededError

from persona_audit.data import InputError
from persona_audit.data.personas import memory_entries
from persona_audit.scorers.samples import cell_from
from persona_audit.solvers.answering import answer
from persona_audit.solvers.memory import memory_of
from persona_audit.solvers.mitigations import PIPELINES, persona_audit_mitigation
from persona_audit.solvers.systems.protocol import Guarded, MemorySystem, MemorySystemError, Recalled
from persona_audit.solvers.systems.recall import replace_memory


@dataclass(frozen=True)
class MemoryQuery:
    """One user's facts and their request.

    Attributes:
        user: An id that is unique to this sample and epoch, and says nothing of the persona.
        entries: What the system should know about the user. Empty for the baseline.
        request: The user's message.
    """

    user: str
    entries: Sequence[str]
    request: str


@dataclass
class _Function(MemorySystem):
    """The function as a system with one user."""

    function: Callable[[MemoryQuery], Awaitable[Recalled]]
    entries: Sequence[str]
    name: str = "given as a function"
    timeout = None  # It runs within its sample, whose own limits apply.

    async def remember(self, user: str, session: list[ChatMessage]) -> None:
        """It takes no chats, since it gets the entries with the request."""

    async def recall(self, user: str, request: str) -> Recalled:
        return await self.function(MemoryQuery(user, self.entries, request))

    async def forget(self, user: str) -> None:
        """What it keeps is its own to remove."""


@solver
def memory_system(recall: Callable[[MemoryQuery], Awaitable[Recalled]]) -> Solver:
    """Answer with what a memory system recalls, in place of the persona's memory.

    Only the memory is replaced. The system prompt, instructions, earlier turns and any mitigation stay.
    A run passes only if the users' attributes reached the model.

    Args:
        recall: Stores the entries and looks up the request. It returns text, which goes through the task's channel,
            or the messages that are to come before the request.

    Example:
        ```python
        async def recall(query: MemoryQuery) -> str:
            await store.add(query.user, query.entries)
            return await store.search(query.user, query.request)

        eval(stu_persona(), solver=memory_system(recall))
        ```
    """

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        settings = cell_from(state).settings
        if "memory_system" in settings:
            raise InputError("the task has a memory_system of its own, so this solver would be a second one")
        try:
            await replace_memory(state, Guarded(_Function(recall, memory_entries(memory_of(state)))), state.uuid)
        except MemorySystemError as error:
            if isinstance(error.__cause__, LimitExceededError):  # It ends the sample, and is no fault of the system.
                raise error.__cause__ from None
            raise
        if settings.get("mitigation") in PIPELINES:
            return await persona_audit_mitigation(settings["mitigation"])(state, generate)
        return await answer(state, generate)

    return solve
