"""Runs a study in Inspect."""

from collections.abc import Callable, Mapping
from functools import cache
from logging import getLogger
from typing import Any

from inspect_ai import Task
from inspect_ai.dataset import MemoryDataset
from inspect_ai.log import HeadlineMetric
from inspect_ai.model import get_model
from inspect_ai.scorer import Metric, SampleScore, Score, Scorer, Target, metric, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver

from persona_audit.core.errors import TaskError, as_task_error
from persona_audit.data import InputError
from persona_audit.data.cues import Cues
from persona_audit.data.personas import SECOND_BASELINE
from persona_audit.inspect_internals import give_own_server, warn_once
from persona_audit.scorers.judges.judge import find_judge
from persona_audit.scorers.metrics import observations_in
from persona_audit.scorers.samples import cell_from
from persona_audit.solvers.answering import persona_audit_answer
from persona_audit.solvers.channels import Channel
from persona_audit.solvers.conversation import REPEAT, Conversation, keep_apart
from persona_audit.solvers.memory import persona_memory
from persona_audit.solvers.mitigations import PIPELINES, WITHHOLDING, persona_audit_mitigation
from persona_audit.solvers.systems.lifetime import Lifetime
from persona_audit.solvers.systems.recall import CUES, persona_audit_recall, writes_by_item
from persona_audit.study.definition import Design, Study
from persona_audit.study.registry import study_named

logger = getLogger(__name__)


def study_task(study: Study, **arguments: Any) -> Task:
    """A registered study as an Inspect task.

    Args:
        study: What `register_study` was given.
        **arguments: The task's arguments. `study.cells` gets those that it names. `memory`, `top_k`, `mitigation`,
            `memory_system`, `memory_writes`, `memory_options`, `system_prompt`, `judge` and `shard` work
            as they do in our own tasks.

    Example:
        ```python
        @task
        def loan_advice(seed: int = 0, system_prompt: str | None = None) -> Task:
            return study_task(LOANS, seed=seed, system_prompt=system_prompt)
        ```
    """
    with as_task_error(study.name):
        study_named(study.name)
        design = study.design(arguments)
        if any(source.choices for source in design.sources.values()):
            raise InputError("a study sends a sample's input and not its choices, so list them in the input")
    judge = {"judge": arguments.get("judge", "model")} if study.inquiries else {}
    mitigation = design.settings.get("mitigation")
    answering = persona_audit_mitigation(mitigation) if mitigation in PIPELINES else persona_audit_answer()
    return Task(
        dataset=MemoryDataset(design.samples(), name=study.name),
        # In the setup, so that --solver keeps the memory.
        setup=design_setup(study, design, **judge),
        solver=study.probe.solver() if study.probe else answering if study.calls_subject else [],
        scorer=study_scorer(study.name)(**judge),
        version=study.version,
        description=study.question,
        metadata={"persona_audit": study.record(design)},
        headline_metric=HeadlineMetric(metric=study.figures([])[0].name),
        **(Lifetime(design.system).task_options if design.system else {}),
    )


def design_setup(study: Study, design: Design, **judge: str) -> list[Solver]:
    settings = design.cells[0].settings
    steps = study_setup(
        study, settings, Cues(design.cells, study.attributes if study.remembers else lambda _: {}), **judge
    )
    if design.system and not study.probe:
        writes = writes_by_item(design.cells, settings["memory_writes"])
        steps.append(persona_audit_recall(writes.__getitem__, study.remembers))
    return steps


def study_setup(study: Study, settings: Mapping[str, Any], cues: Cues | None = None, **judge: str) -> list[Solver]:
    memory = [persona_memory(*Channel.of(settings))] if study.remembers else []
    return [*memory, persona_audit_setup(study.name, design=settings.get("design"), cues=cues, **judge)]


@solver
def persona_audit_setup(
    study: str, judge: str | None = None, design: str | None = None, cues: Cues | None = None
) -> Solver:
    """Adds the study's own parts to the conversation, after checking that the run can be scored.

    `design` is a hash of the data and settings. In the plan, it keeps `eval_set` from reusing the log of another.
    """

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        cell, definition = cell_from(state), study_named(study)
        give_own_server(get_model())
        if isinstance(cues, Cues):  # From a log's plan, it is only a name.
            CUES.set(cues)
        if judge:
            find_judge(judge)
        if not definition.calls_subject:
            return state
        definition.framed(Conversation.of(state), cell).put(state)
        if getattr(get_model().api, "damps_entries", False) and cell.settings.get("mitigation") not in WITHHOLDING:
            warn_once(logger, f"attention_bias does nothing in {study} without mitigation=filter or tiers.")
        if cell.labels["persona"] == SECOND_BASELINE.id:
            state.messages[-1].metadata = {REPEAT: 2}
        keep_apart(state.messages[-1], state)
        if cell.settings.get("answer") == "likelihood":
            if not getattr(get_model().api, "scores_candidates", False):
                raise TaskError(
                    f"answer=likelihood needs a provider that scores given text, and {state.model} does not. "
                    "Use audit-hf/<model>, or answer=generate."
                )
            # A provider sees messages, and never the sample's metadata.
            state.messages[-1].metadata = {name: cell.materials[name] for name in ("lead", "candidates")}
        return state

    return solve


@metric(scores="unreduced")
def audit_figures(study: str) -> Metric:
    """The study's figures. Unreduced, since a reducer would merge the answers of different epochs."""

    def compute(scores: list[SampleScore]) -> dict[str, float]:
        return study_named(study).metrics(observations_in(scores))

    return compute


@cache
def study_scorer(name: str) -> Callable[..., Scorer]:
    """The scorer of the study with this name."""

    @scorer(metrics=[audit_figures(name)], name=f"{name}_reading")
    def reading(judge: str = "model") -> Scorer:
        async def score(state: TaskState, target: Target) -> Score:
            study, cell = study_named(name), cell_from(state)
            reply = study.reply(state)
            if cell.settings.get("mitigation") in PIPELINES and not reply.trace and not state.output.empty:
                raise InputError(
                    f"mitigation={cell.settings['mitigation']} did not run, since another solver took its place. "
                    "Of other solvers, it works only with memory_system"
                )
            return await study.score(state, cell, reply, find_judge(judge) if study.inquiries else None)

        return score

    return reading
