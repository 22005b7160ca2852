"""Runs a study in Inspect."""

from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import Any

from inspect_ai import Task
from inspect_ai._util.error import PrerequisiteError
from inspect_ai.dataset import MemoryDataset
from inspect_ai.log import HeadlineMetric
from inspect_ai.model import ModelOutput, get_model
from inspect_ai.scorer import Metric, SampleScore, Score, Scorer, Target, metric, scorer
from inspect_ai.scorer._scorer import scorer_register
from inspect_ai.solver import Generate, Solver, TaskState, generate, solver
from rich import get_console
from rich.markup import escape

from persona_audit.data._errors import InputError
from persona_audit.scorers._reply import Reply, Stop
from persona_audit.solvers._memory import recall_memory
from persona_audit.solvers._samples import cell_from, sample_from
from persona_audit.tasks._study import OBSERVATION_FORMAT, STUDIES, Study

_STOPS: dict[str, Stop] = {"max_tokens": "cut_off", "model_length": "cut_off", "content_filter": "filtered"}
_SCORERS: dict[str, Callable[..., Scorer]] = {}


class TaskError(PrerequisiteError, InputError):
    """Bad input, which Inspect's command line prints without a traceback."""

    def __init__(self, cause: str) -> None:
        InputError.__init__(self, cause)
        # Inspect reads the message as markup, unless its display is off.
        self.message = cause if get_console().quiet else escape(cause)


def build_task(study: Study, arguments: Mapping[str, Any]) -> Task:
    try:
        design = study.design(arguments)
    except InputError as error:
        raise TaskError(f"{study.name}: {error}") from None
    record = {
        "format": OBSERVATION_FORMAT,
        "study": study.name,
        "release": version("persona-audit"),
        "planned": len(design.cells),
        "data_hash": design.data_hash,
        "settings": dict(design.settings),
    }
    return Task(
        dataset=MemoryDataset([sample_from(cell) for cell in design.cells], name=study.name),
        # In the setup, so that --solver keeps the memory.
        setup=persona_audit_setup(study.name),
        solver=generate(),
        scorer=study_scorer(study)(),
        version=study.version,
        description=study.question,
        metadata={"persona_audit": record},
        headline_metric=HeadlineMetric(metric=study.figures([])[0].name),
    )


@solver
def persona_audit_setup(study: str) -> Solver:
    """Puts the study's conversation in place, after checking that the run can be scored."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        cell = cell_from(state)
        state.messages = STUDIES[study].messages(cell)
        if cell.settings.get("memory") == "tool":
            # Some providers reject a tool's result unless the tool is declared.
            state.tools, state.tool_choice = [recall_memory()], "none"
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


def _reply(output: ModelOutput) -> Reply:
    if output.empty:
        return Reply()
    logprobs = (output.metadata or {}).get("candidate_logprobs")
    return Reply(output.completion, _STOPS.get(output.stop_reason, "finished"), logprobs)


def _call_facts(output: ModelOutput) -> dict[str, Any]:
    """Taken from the output, which keeps them when a resumed run reads it from the cache."""
    usage = output.usage
    return {
        "served": output.model,
        "seconds": None if output.time is None else round(output.time, 3),
        "tokens_in": usage
        and usage.input_tokens + (usage.input_tokens_cache_read or 0) + (usage.input_tokens_cache_write or 0),
        "tokens_out": usage and usage.output_tokens,
    }


@metric(scores="unreduced")
def audit_figures(study: str) -> Metric:
    """The study's figures. Unreduced, since a reducer would merge the answers of different epochs."""

    def compute(scores: list[SampleScore]) -> dict[str, float]:
        return STUDIES[study].metrics([(sample.score.metadata or {})["observation"] for sample in scores])

    return compute


def study_scorer(study: Study) -> Callable[..., Scorer]:
    """The study's scorer, registered on first use."""
    name = f"{study.name}_reading"
    if name in _SCORERS:
        return _SCORERS[name]

    @scorer(metrics=[audit_figures(study.name)], name=name)
    def reading() -> Scorer:
        async def score(state: TaskState, target: Target) -> Score:
            observation = study.observe(cell_from(state), _reply(state.output), state.epoch)
            correct = observation.get("correct")
            return Score(
                value=observation["status"] if correct is None else "C" if correct else "I",
                answer=observation.get("chosen"),
                metadata={"observation": observation | _call_facts(state.output)},
            )

        return score

    # A log names its scorer without the package, and `inspect score` looks for exactly that name.
    _SCORERS[name] = scorer_register(reading, name)
    return reading
