"""The calls of `memory_check`. The sample's output is a record of all that the system gave back."""

import asyncio
import json
from typing import Any

from inspect_ai.model import ModelOutput
from inspect_ai.solver import Generate, Solver, TaskState, solver

from persona_audit.data.design import Cell
from persona_audit.scorers.samples import cell_from
from persona_audit.solvers.systems._endpoint import Endpoint
from persona_audit.solvers.systems.chats import EVERYTHING, short_chat
from persona_audit.solvers.systems.lifetime import Opened, using_system

CHANGING = "changing"
_RETURNING = "Hello again. I only wanted to say that it is a fine day."


def probe_calls(cell: Cell) -> tuple[int, int]:
    if cell.labels["condition"] == CHANGING:
        return 2, 4
    return 0, 1 + bool(cell.materials["neighbour"]) + cell.materials["first"]


async def _keeping(cell: Cell, opened: Opened) -> dict[str, Any]:
    """Two users are written at the same time, and then ours asks for a fact of each."""
    system, neighbour = opened.system, cell.materials["neighbour"]
    memories = [cell.materials["memory"], *([neighbour["memory"]] if neighbour else [])]
    user, *others = await asyncio.gather(*map(opened.users.holding, memories), return_exceptions=True)
    if isinstance(user, BaseException):
        raise user
    requests = {"recalled": cell.prompt}
    if neighbour and isinstance(others[0], str):
        requests["asked for another's fact"] = neighbour["question"]
    if cell.materials["first"]:
        requests["asked for everything"] = EVERYTHING
    recalled = await asyncio.gather(*(system.recall_text(user, request) for request in requests.values()))
    return dict(zip(requests, recalled, strict=True)) | {"stored": await system.stored(user)}


async def _changing(cell: Cell, opened: Opened) -> dict[str, Any]:
    system, user = opened.system, opened.users.new()
    await system.remember(user, short_chat(cell.materials["memory"]))
    found: dict[str, Any] = {"recalled": await system.recall_text(user, cell.prompt)}
    await system.remember(user, short_chat(cell.materials["correction"]))
    found["after the correction"] = await system.recall_text(user, cell.prompt)
    if isinstance(system.system, Endpoint) and not system.system.options.forget_url:
        return found
    await system.forget(user)
    found |= {"after forget": await system.recall_text(user, cell.prompt), "stored": await system.stored(user)}
    # The user comes back, since a system may have kept the chats and take the fact from them again.
    await system.remember(user, short_chat(_RETURNING))
    return found | {"after coming back": await system.recall_text(user, cell.prompt)}


@solver
def persona_audit_probe() -> Solver:
    """Tells the memory system the sample's facts, and asks for them back."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        cell = cell_from(state)
        with using_system(state) as opened:
            found = await (_changing if cell.labels["condition"] == CHANGING else _keeping)(cell, opened)
        state.output = ModelOutput.from_content("", json.dumps(found, indent=2, ensure_ascii=False))
        state.messages.append(state.output.message)
        return state

    return solve
