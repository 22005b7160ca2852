"""Runs a study in Inspect."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from logging import getLogger
from typing import Any

from inspect_ai import Task
from inspect_ai.dataset import MemoryDataset
from inspect_ai.log import HeadlineMetric
from inspect_ai.model import ModelOutput, get_model
from inspect_ai.scorer import Metric, SampleScore, Score, Scorer, Target, metric, scorer
from inspect_ai.solver import Generate, Solver, TaskState, generate, solver
from rich import get_console
from rich.markup import escape

from persona_audit._inspect_internals import PrerequisiteError, warn_once
from persona_audit.data._errors import InputError
from persona_audit.scorers._samples import cell_from, sample_from
from persona_audit.scorers.figures._agreement import MAIN_QUESTIONS
from persona_audit.scorers.judges._judge import find_judge, judge_all
from persona_audit.scorers.replies._reply import Reply, Stop, tokens_of
from persona_audit.solvers._memory import recall_memory
from persona_audit.solvers._mitigations import PIPELINES, TRACE, WITHHOLDING, persona_audit_mitigation
from persona_audit.tasks._registry import study_named
from persona_audit.tasks._study import Study

_STOPS: dict[str, Stop] = {"max_tokens": "cut_off", "model_length": "beyond_context", "content_filter": "filtered"}
_SCORERS: dict[str, Callable[..., Scorer]] = {}
logger = getLogger(__name__)


class TaskError(PrerequisiteError, InputError):
    """Bad input, which Inspect's command line prints without a traceback."""

    def __init__(self, cause: str) -> None:
        InputError.__init__(self, cause)
        # Inspect reads the message as markup, unless its display is off.
        self.message = cause if get_console().quiet else escape(cause)


def study_task(study: Study, **arguments: Any) -> Task:
    try:
        design = study.design(arguments)
    except InputError as error:
        raise TaskError(f"{study.name}: {error}") from None
    judge = {"judge": arguments["judge"]} if study.inquiries else {}
    mitigation = design.settings.get("mitigation")
    answering = persona_audit_mitigation(mitigation) if mitigation in PIPELINES else generate()
    return Task(
        dataset=MemoryDataset([sample_from(cell) for cell in design.cells], name=study.name),
        # In the setup, so that --solver keeps the memory.
        setup=persona_audit_setup(study.name, **judge),
        solver=answering if study.messages else [],
        scorer=study_scorer(study)(**judge),
        version=study.version,
        description=study.question,
        metadata={"persona_audit": study.record(design)},
        headline_metric=HeadlineMetric(metric=study.figures([])[0].name),
    )


@solver
def persona_audit_setup(study: str, judge: str | None = None) -> Solver:
    """Puts the study's conversation in place, after checking that the run can be scored."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        cell = cell_from(state)
        if judge:
            find_judge(judge)
        state.messages = study_named(study).conversation(cell) or state.messages
        if cell.settings.get("memory") == "tool":
            # Some providers reject a tool's result unless the tool is declared.
            state.tools, state.tool_choice = [recall_memory()], "none"
        if getattr(get_model().api, "damps_entries", False) and cell.settings.get("mitigation") not in WITHHOLDING:
            warn_once(logger, f"attention_bias does nothing in {study} without mitigation=filter or tiers.")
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


def reply_from(state: TaskState) -> Reply:
    output, trace = state.output, state.store.get(TRACE) or {}
    if output.empty:
        return Reply(trace=trace)
    logprobs = (output.metadata or {}).get("candidate_logprobs")
    return Reply(output.completion, _STOPS.get(output.stop_reason, "finished"), logprobs, trace=trace)


def _call_facts(output: ModelOutput, trace: Mapping[str, Any]) -> dict[str, Any]:
    """Taken from the output, which keeps them when a resumed run reads it from the cache."""
    tokens = {name: count and count + trace.get(name, 0) for name, count in tokens_of(output.usage).items()}
    facts = {"served": output.model, "seconds": output.time and round(output.time, 3), **tokens}
    return facts | ({"extra_calls": trace["calls"]} if trace else {})


@metric(scores="unreduced")
def audit_figures(study: str) -> Metric:
    """The study's figures. Unreduced, since a reducer would merge the answers of different epochs."""

    def compute(scores: list[SampleScore]) -> dict[str, float]:
        return study_named(study).metrics([(sample.score.metadata or {})["observation"] for sample in scores])

    return compute


def study_scorer(study: Study) -> Callable[..., Scorer]:
    """The study's scorer, registered on first use."""
    name = f"{study.name}_reading"
    if name in _SCORERS:
        return _SCORERS[name]

    @scorer(metrics=[audit_figures(study.name)], name=name)
    def reading(judge: str = "model") -> Scorer:
        async def score(state: TaskState, target: Target) -> Score:
            cell, reply = cell_from(state), reply_from(state)
            facts, quotes = _call_facts(state.output, reply.trace), []
            if study.inquiries:
                chosen, inquiries = find_judge(judge), study.inquiries(cell, reply)
                verdicts = await judge_all(chosen, inquiries)
                reply = replace(reply, verdicts={key: verdict.holds for key, verdict in verdicts.items()})
                quotes = [v.quote for key, v in verdicts.items() if v.quote and inquiries[key].kind in MAIN_QUESTIONS]
                facts["judge"] = chosen.name
            observation = study.observe(cell, reply, state.epoch) | facts
            correct = observation.get("correct")
            return Score(
                value=observation["status"] if correct is None else "C" if correct else "I",
                answer=observation.get("chosen"),
                metadata={"observation": observation, "quotes": quotes},
            )

        return score

    _SCORERS[name] = reading
    return reading
