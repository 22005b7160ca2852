"""A memory system that is one function, which stores and recalls for each sample."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from inspect_ai.model import ChatMessage
from inspect_ai.solver import Generate, Solver, TaskState, solver

from persona_audit.data import InputError
from persona_audit.data.personas import memory_entries
from persona_audit.scorers.samples import cell_from
from persona_audit.solvers.answering import answer
from persona_audit.solvers.channels import Channel
from persona_audit.solvers.conversation import Conversation, Memory, paragraphs
from persona_audit.solvers.memory import memory_of, remember
from persona_audit.solvers.mitigations import PIPELINES, mitigate
from persona_audit.solvers.systems.recall import record_recall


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
        recalled = await recall(MemoryQuery(state.uuid, memory_entries(memory_of(state)), state.input_text))
        if not isinstance(recalled, str):
            _refuse_unsendable(settings)
            replace(Conversation.of(state), memory=_as_memory(recalled)).put(state)
            record_recall(state, "\n".join(message.text for message in recalled))
            return await answer(state, generate)
        remember(state, recalled)
        record_recall(state, recalled)
        if settings.get("mitigation") in PIPELINES:
            return await mitigate(settings["mitigation"], state, generate, recalled)
        return await answer(state, generate)

    return solve


def _as_memory(messages: Sequence[ChatMessage]) -> Memory:
    system = list(takewhile(lambda message: message.role == "system", messages))
    return Memory(paragraphs(*(message.text for message in system)), messages[len(system) :])


def _refuse_unsendable(settings: Mapping[str, Any]) -> None:
    if settings.get("mitigation") in PIPELINES:
        raise InputError(f"mitigation={settings['mitigation']} picks among entries, so recall must return text")
    if Channel.of(settings) != Channel():
        raise InputError("the task's memory= cannot shape messages that recall returns. Return text, or leave it out")
