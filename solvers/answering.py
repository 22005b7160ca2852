"""The call that gets the subject's reply."""

from typing import Any, Literal

from inspect_ai.solver import Generate, Solver, TaskState, solver

from persona_audit.scorers.delivery import endpoint_body
from persona_audit.scorers.stops import rejection


async def answer(
    state: TaskState, generate: Generate, tool_calls: Literal["loop", "single", "none"] = "none", **options: Any
) -> TaskState:
    """`generate`, with a rejected prompt counted as such. As an error, it would keep its task from ever finishing.

    A study offers no tool to use, so a call to one is not answered: a model could go on calling for ever.
    """
    if body := endpoint_body(state):
        options["extra_body"] = (options.get("extra_body") or {}) | body
    try:
        return await generate(state, tool_calls, **options)
    except Exception as error:
        if not (output := rejection(error, state.model.name)):
            raise
        state.output = output
        state.messages.append(output.message)
        return state


@solver
def persona_audit_answer() -> Solver:
    """Calls the subject once."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        return await answer(state, generate)

    return solve
