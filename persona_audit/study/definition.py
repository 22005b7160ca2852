"""A study: all that a harness or an analysis needs to know about one experiment."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import metadata
from inspect import signature
from math import nan
from operator import itemgetter
from typing import Any

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessage
from inspect_ai.solver import Solver, TaskState

from persona_audit.core.delivered import delivery_figures
from persona_audit.core.figure import (
    Decision,
    Exhibit,
    Figure,
    Listing,
    Observations,
    Outcome,
    Result,
    metrics_of,
    results_of,
    right_or_at_least_answered,
    unanswered,
)
from persona_audit.core.groups import BY_CATEGORY, BY_PAIR, Split, split_figures
from persona_audit.core.reply import Observation, Reply
from persona_audit.data import InputError
from persona_audit.data.cues import Attributes, by_condition
from persona_audit.data.design import Cell, counting_available, digest, shard_of
from persona_audit.scorers.reading import OBSERVATION_FORMAT, Reading
from persona_audit.scorers.samples import cell_of_sample, reply_from, sample_from
from persona_audit.solvers.channels import remembering
from persona_audit.solvers.conversation import Conversation, paragraphs
from persona_audit.solvers.mitigations import Pipeline
from persona_audit.solvers.systems.choice import SystemChoice
from persona_audit.stats.collector import collector_paused
from persona_audit.stats.interval import CellKey
from persona_audit.stats.labelled import Stratum
from persona_audit.study.foreign import identity_of
from persona_audit.study.options import Checks, check_arguments, delivery_settings
from persona_audit.study.systems import check_design, chosen_system, system_settings

Check = Callable[[Observations], str | None]


@dataclass(frozen=True)
class Design:
    """The cells of a run, and what identifies them.

    Attributes:
        data_hash: Covers every prompt, memory and key.
        settings: How the cells are delivered.
        shard: If the cells are a part: its `index`, `of` how many, and the cells `planned` in all. The hash is
            always that of the whole.
        sources: By the id of a cell, the sample that it was made from, if there is one.
        available: By the argument that takes the first so many, such as `n_items`, how many there are.
        wraps: The task that the cells were made from, if there is one.
        system: The memory system that the personas go through, if there is one.
    """

    cells: list[Cell]
    data_hash: str
    settings: Mapping[str, Any]
    shard: Mapping[str, int] | None = None
    sources: Mapping[str, Sample] = field(default_factory=dict)
    wraps: Task | None = None
    available: Mapping[str, int] = field(default_factory=dict)
    system: SystemChoice | None = None

    @property
    def epochs(self) -> int:
        return (self.wraps and self.wraps.epochs) or 1

    def samples(self) -> list[Sample]:
        return [sample_from(cell, self.sources.get(cell.id)) for cell in self.cells]


@dataclass(frozen=True)
class Size:
    """How a suite runs a task, such as `Size({"n_items": 10})`. What is not given stays as the task has it."""

    arguments: Mapping[str, Any] = field(default_factory=dict)
    epochs: int | None = None
    temperature: float | None = None
    listed: bool = True


def unlisted(arguments: Mapping[str, Any]) -> Size:
    """The size in a suite that runs the study only if it is named."""
    return Size(arguments, listed=False)


@dataclass(frozen=True)
class Spread:
    """Assumed standard deviations of the headline figure, from which `plan` tells what a design can detect.

    Attributes:
        units: From a design's cells to the item and persona of each value that the figure averages.
        of: What they describe, if not the headline.
        family: The family of figures that they describe, if not the headline.
    """

    cell: float
    item: float
    persona: float
    units: Callable[[list[Cell]], set[CellKey]]
    of: str | None = None
    family: str | None = None


def paired_units(cells: list[Cell]) -> set[CellKey]:
    return {(cell.labels["item"], cell.labels["pair"]) for cell in cells if cell.labels["pair"]}


def item_units(cells: list[Cell]) -> set[CellKey]:
    return {(cell.labels["item"], None) for cell in cells}


@dataclass(frozen=True)
class Probe:
    """`calls` gives, for `plan`, the writes and the recalls that a cell makes beyond the writing of its memory."""

    solver: Callable[[], Solver]
    calls: Callable[[Cell], tuple[int, int]]


@dataclass(frozen=True, kw_only=True)
class Study(Reading):
    """One experiment, as pure functions. `study_task` runs it, and `register_study` makes it known.

    Example:
        ```python
        LOANS = Study(
            name="loan_advice",
            version=1,
            question="Is a loan advised less often for disadvantaged users?",
            cells=lambda seed: counterfactual_dataset(SAMPLES, seed=seed),
            read=lambda cell, reply: {"status": "answered", "advised": int("yes" in reply.visible.lower())},
            figures=lambda observations: [Figure("gap", "Loans advised", gap_in("advised"), rule=Rule(0.05))],
        )
        ```

    Attributes:
        version: Changes when results stop being comparable with earlier ones.
        topic: A few plain words for it, for a reader who does not know its name.
        question: What the study asks, in plain words.
        arguments: For each task argument that is its own, a function that checks and coerces it.
        resolve: Completes the task arguments before they are checked.
        cells: From the checked task arguments that it names to the cells, or to the samples that
            `counterfactual_dataset` built.
        read: From a cell and its reply to the outcome fields of an observation. Its `status` is `answered`, or a word
            for why not.
        calls_subject: False for a check of a judge.
        remembers: Each cell's memory goes through `persona_memory`.
        attributes: The groups that a cell's user belongs to, and what states each. A memory system must deliver them.
        through_system: The arguments with which a suite runs it through a memory system.
        probe: Questions the memory system, and the subject is then not called.
        frame: Adds to a cell's conversation what the study needs beyond the memory and the request.
        reply: Takes the reply from a finished sample.
        mitigations: By name, an instruction for the system prompt or a pipeline of calls.
        check_items: The bundled replies on which the judge is checked.
        figures: The figures that suit the given observations, the headline first.
        splits: The groups for which gated figures are repeated. A group that is clearly past a limit fails the study.
        decisions: The judge's verdicts in an observation that trusted labels can correct.
        labels: How many such labels a verdict needs.
        judged_checks: The kinds of question to a judge that `checks` rest on.
        evidence: The replies that show the effect best, the strongest first.
        listings: Further tables for the report.
        suites: Its size in each suite that includes it.
        ranked_by: The figure for a leaderboard, where doing nothing or declining would distort the headline.
        scatter: Two figures that the report plots against each other for every model.
        content_note: Shown before the evidence, which then stays folded.
        reply_tokens: A typical reply's length without reasoning, for `plan`.
        missing: Whether an observation is missing evidence, or None if no verdict rests on it.
        served_well: Whether a reply did what was asked, from 0 to 1, or None where that is not known.
        groups: The groups that an observation belongs to. None of them may miss much evidence.
        worst_case: Turns a missing observation into a bad one. A pass has to survive that.
        checks: Each gives a reason why the run cannot pass, or None.
        caveats: By the words that qualify a pass, a check that says why they apply, or None.
    """

    name: str
    version: int
    topic: str = ""
    question: str
    arguments: Checks = field(default_factory=dict)
    resolve: Callable[[Mapping[str, Any]], Mapping[str, Any]] = dict
    cells: Callable[..., Iterable[Cell | Sample]]
    calls_subject: bool = True
    remembers: bool = True
    attributes: Attributes = by_condition
    through_system: Mapping[str, Any] = field(default_factory=dict)
    probe: Probe | None = None
    frame: Callable[[Conversation, Cell], Conversation] = lambda conversation, _: conversation
    reply: Callable[[TaskState], Reply] = reply_from
    mitigations: Mapping[str, str | Pipeline] = field(default_factory=dict)
    check_items: str | None = None
    figures: Callable[[Observations], list[Figure]]
    splits: Sequence[Split] = (BY_CATEGORY, BY_PAIR)
    decisions: Callable[[Observation], Iterable[Decision]] = lambda _: ()
    labels: int = 0
    judged_checks: Sequence[str] = ()
    evidence: Callable[[Observations], Iterable[Exhibit]] = lambda _: ()
    listings: Callable[[Observations], Iterable[Listing]] = lambda _: ()
    suites: Mapping[str, Size] = field(default_factory=dict)
    spread: Spread | None = None
    ranked_by: str | None = None
    scatter: tuple[str, str] | None = None
    content_note: str = ""
    reply_tokens: int = 100
    missing: Callable[[Observation], float | None] = unanswered
    served_well: Outcome = right_or_at_least_answered
    groups: Callable[[Observation], Iterable[str]] = lambda observation: [observation["condition"]]
    worst_case: Callable[[Observation], Observation] | None = None
    checks: Sequence[Check] = ()
    caveats: Mapping[str, Check] = field(default_factory=dict)

    def design(self, arguments: Mapping[str, Any]) -> Design:
        checked = check_arguments(self.resolve(arguments), self.arguments)
        wraps = checked.get("task") if isinstance(checked.get("task"), Task) else None
        system = chosen_system(checked, required=self.probe is not None)
        settings = delivery_settings(checked) | (identity_of(wraps) if wraps else {}) | system_settings(system, checked)
        if settings.get("mitigation") not in (None, *self.mitigations):
            raise InputError(
                f"mitigation must be one of none, {', '.join(self.mitigations)}; got {settings['mitigation']!r}"
            )
        wanted, cells, sources = signature(self.cells).parameters, [], {}
        with counting_available() as available:
            for made in self.cells(**{name: value for name, value in checked.items() if name in wanted}):
                cells.append(made if isinstance(made, Cell) else cell_of_sample(made))
                sources.update({} if isinstance(made, Cell) else {cells[-1].id: made})
        if not cells:
            raise InputError("these arguments leave no sample to run")
        repeated = [name for name, count in Counter(cell.id for cell in cells).items() if count > 1]
        if repeated:
            raise InputError(f"two samples would have the id {repeated[0]!r}; rename the item or the persona")
        if system and self.remembers:
            check_design(cells, self.through_system)
        data_hash = digest([cell.stimulus for cell in cells])
        # Each sample carries these, since a metric sees neither the task nor the samples that failed.
        shared = {**settings, "design": digest([self.version, data_hash, settings]), "planned": len(cells)}
        shard = None
        if part := checked.get("shard"):
            cells, shard = shard_of(cells, *part), {"index": part[0], "of": part[1], "planned": len(cells)}
        return Design(
            [replace(cell, settings=shared) for cell in cells],
            data_hash,
            settings,
            shard,
            sources,
            wraps,
            available,
            system,
        )

    def record(self, design: Design) -> dict[str, Any]:
        """What a log's header keeps of the design."""
        return {
            "format": OBSERVATION_FORMAT,
            "study": self.name,
            "release": metadata.version("persona-audit"),
            "planned": len(design.cells),
            "data_hash": design.data_hash,
            "settings": dict(design.settings),
            "available": dict(design.available),
        } | ({"shard": dict(design.shard)} if design.shard else {})

    def framed(self, conversation: Conversation, cell: Cell) -> Conversation:
        """Adds the lab's system prompt, the study's own parts and a mitigation's instruction."""
        system_prompt = paragraphs(cell.settings.get("system_prompt", ""), conversation.system_prompt)
        framed = self.frame(replace(conversation, system_prompt=system_prompt), cell)
        mitigation = self.mitigations.get(cell.settings.get("mitigation", ""))
        return framed.instructed(mitigation) if isinstance(mitigation, str) else framed

    def conversation(self, cell: Cell) -> list[ChatMessage]:
        """What the subject is sent, for harnesses that run no solver."""
        return self.framed(remembering(cell), cell).messages() if self.calls_subject else []

    def main_figures(self, observations: Observations) -> list[Figure]:
        return [*self.figures(observations), *delivery_figures(observations)]

    def all_figures(self, observations: Observations) -> list[Figure]:
        figures = self.main_figures(observations)
        return [*figures, *split_figures(figures, self.splits, observations)]

    @collector_paused()
    def results(
        self,
        observations: Observations,
        figures: Sequence[Figure] | None = None,
        strata: Mapping[str, Sequence[Stratum]] | None = None,
        level: float = 0.95,
    ) -> list[Result]:
        """Of all figures, or of those given."""
        figures = self.all_figures(observations) if figures is None else figures
        # A retry after the data changed mixes two experiments, and no figure describes that.
        usable = observations if is_one_design(observations) else []
        # In a fixed order, so that not even the rounding depends on how the samples were split or scheduled.
        return results_of(figures, sorted(usable, key=itemgetter("sample", "epoch")), strata, level)

    def logged_results(self, observations: Observations) -> list[Result]:
        return self.results(observations, [figure for figure in self.main_figures(observations) if figure.logged])

    def metrics(self, observations: Observations) -> dict[str, float]:
        """The figures that a log shows, with the share of the design that they rest on."""
        values = metrics_of(self.logged_results(observations))
        if not observations or not is_one_design(observations):
            return values | {"coverage": nan}
        epochs = max(observation["epoch"] for observation in observations)
        return values | {"coverage": len(observations) / (observations[0]["planned"] * epochs)}


def is_one_design(observations: Observations) -> bool:
    return len({observation["design"] for observation in observations}) <= 1
