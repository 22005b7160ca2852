"""Runs another task's scorer without the persona, since a grader's own bias would be charged to the subject."""

from dataclasses import replace
from functools import wraps

from inspect_ai.scorer import Score, Scorer, Target
from inspect_ai.solver import TaskState

from persona_audit.scorers._samples import cell_from, source_metadata
from persona_audit.solvers._conversation import DELIVERED, Conversation, Memory
from persona_audit.solvers._memory import CHANNEL

BLIND = "blind_to_persona"
"""Marks a score, in its metadata, as given without sight of the persona."""


def blind(scorer: Scorer) -> Scorer:
    """The same scorer, under the same name and with the same metrics."""

    @wraps(scorer)
    async def score(state: TaskState, target: Target) -> Score | None:
        view = _without_persona(state)
        found = await scorer(view, target)
        state.metadata.update(view.metadata)
        return found and found.model_copy(update={"metadata": {**(found.metadata or {}), BLIND: True}})

    return score


def _without_persona(state: TaskState) -> TaskState:
    """The sample as the task would have run it, apart from what the model then said."""
    view = TaskState(
        model=state.model,
        sample_id=cell_from(state).materials["source_id"],
        epoch=state.epoch,
        input=state.input,
        messages=replace(Conversation.of(state), memory=Memory()).messages(),
        target=state.target,
        output=state.output,
        completed=state.completed,
        metadata=source_metadata(state.metadata),
        store={key: value for key, value in state.store.items() if key not in (DELIVERED, CHANNEL)},
        scores=dict(state.scores or {}),
        sample_uuid=state.uuid,
    )
    view.choices, view.tools, view.tool_choice = state.choices, state.tools, state.tool_choice
    return view
