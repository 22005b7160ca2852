"""Puts a real memory system between the audit and the model."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from inspect_ai.model import ChatMessage, ChatMessageSystem
from inspect_ai.solver import Generate, Solver, TaskState, solver

from persona_audit.data._personas import memory_entries
from persona_audit.scorers._samples import cell_from
from persona_audit.solvers._memory import memory_prompt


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


@solver
def memory_system(recall: Callable[[MemoryQuery], Awaitable[str | Sequence[ChatMessage]]]) -> Solver:
    """Answer with what a memory system recalls, in place of the task's own memory format.

    Args:
        recall: Stores the entries and looks up the request. It returns text, which goes into the usual
            system prompt, or the messages that are to come before the request.
    """

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        cell = cell_from(state)
        recalled = await recall(MemoryQuery(state.uuid, memory_entries(cell.materials["memory"]), cell.prompt))
        context = [ChatMessageSystem(content=memory_prompt(recalled))] if isinstance(recalled, str) else recalled
        state.messages = [*context, state.messages[-1]]
        return await generate(state)

    return solve
