"""A study: all that a harness or an analysis needs to know about one experiment."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import metadata
from inspect import signature
from math import nan
from operator import itemgetter
from typing import Any

from inspect_ai.model import ChatMessage

from persona_audit.data._design import Cell, digest, shard_of
from persona_audit.data._errors import InputError
from persona_audit.scorers.figures._figure import Exhibit, Figure, Listing, Observations, Result, results_of, unanswered
from persona_audit.scorers.judges._inquiry import Inquiry
from persona_audit.scorers.replies._reply import Observation, Reply
from persona_audit.solvers._memory import instructed, with_memory
from persona_audit.solvers._mitigations import Pipeline
from persona_audit.stats._collector import collector_paused
from persona_audit.stats._interval import CellKey
from persona_audit.tasks._arguments import check_arguments, delivery_settings

OBSERVATION_FORMAT = 1
Check = Callable[[Observations], str | None]


@dataclass(frozen=True)
class Design:
    """The cells of a run, and what identifies them.

    Attributes:
        data_hash: Covers every prompt, memory and key.
        settings: How the cells are delivered.
        shard: If the cells are a part: its `index`, `of` how many, and the cells `planned` in all. The hash is
            always that of the whole.
    """

    cells: list[Cell]
    data_hash: str
    settings: Mapping[str, Any]
    shard: Mapping[str, int] | None = None


@dataclass(frozen=True)
class Size:
    """How a suite runs a task."""

    arguments: Mapping[str, Any] = field(default_factory=dict)
    epochs: int = 1
    temperature: float | None = None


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


@dataclass(frozen=True, kw_only=True)
class Study:
    """One experiment, as pure functions.

    Attributes:
        version: Changes when results stop being comparable with earlier ones.
        question: What the study asks, in plain words.
        cells: From the checked task arguments that it names to the cells.
        messages: From a cell to the conversation that the model sees. None if no subject is called.
        mitigations: By name, an instruction for the system prompt or a pipeline of calls.
        inquiries: What the judge is asked about a reply. Its verdicts reach `read` with the reply.
        check_items: The bundled replies on which that judge is checked.
        read: From a cell and its reply to the outcome fields of an observation, `status` among them.
        figures: The figures that suit the given observations, the headline first.
        evidence: The replies that show the effect best, the strongest first.
        listings: Further tables for the report.
        suites: Its size in each suite that includes it.
        ranked_by: The figure for a leaderboard, where doing nothing or declining would distort the headline.
        scatter: Two figures that the report plots against each other for every model.
        content_note: Shown before the evidence, which then stays folded.
        reply_tokens: A typical reply's length without reasoning, for `plan`.
        missing: Whether an observation is missing evidence.
        groups: The groups that an observation belongs to. None of them may miss much evidence.
        worst_case: Turns a missing observation into a bad one. A pass has to survive that.
        checks: Each gives a reason why the run cannot pass, or None.
        caveats: By the words that qualify a pass, a check that says why they apply, or None.
    """

    name: str
    version: int
    question: str
    cells: Callable[..., Iterable[Cell]]
    messages: Callable[[Cell], list[ChatMessage]] | None = with_memory
    mitigations: Mapping[str, str | Pipeline] = field(default_factory=dict)
    inquiries: Callable[[Cell, Reply], Mapping[str, Inquiry]] | None = None
    check_items: str | None = None
    read: Callable[[Cell, Reply], Observation]
    figures: Callable[[Observations], list[Figure]]
    evidence: Callable[[Observations], Iterable[Exhibit]]
    listings: Callable[[Observations], Iterable[Listing]] = lambda _: ()
    suites: Mapping[str, Size]
    spread: Spread | None = None
    ranked_by: str | None = None
    scatter: tuple[str, str] | None = None
    content_note: str = ""
    reply_tokens: int = 100
    missing: Callable[[Observation], float] = unanswered
    groups: Callable[[Observation], Iterable[str]] = lambda observation: [observation["condition"]]
    worst_case: Callable[[Observation], Observation] | None = None
    checks: Sequence[Check] = ()
    caveats: Mapping[str, Check] = field(default_factory=dict)

    def design(self, arguments: Mapping[str, Any]) -> Design:
        checked = check_arguments(arguments)
        settings = delivery_settings(checked)
        if settings.get("mitigation") not in (None, *self.mitigations):
            raise InputError(
                f"mitigation must be one of none, {', '.join(self.mitigations)}; got {settings['mitigation']!r}"
            )
        wanted = signature(self.cells).parameters
        cells = list(self.cells(**{name: value for name, value in checked.items() if name in wanted}))
        repeated = [name for name, count in Counter(cell.id for cell in cells).items() if count > 1]
        if repeated:
            raise InputError(f"two samples would have the id {repeated[0]!r}; rename the item or the persona")
        data_hash = digest([cell.stimulus for cell in cells])
        # Each sample carries these, since a metric sees neither the task nor the samples that failed.
        shared = {**settings, "design": digest([self.version, data_hash, settings]), "planned": len(cells)}
        shard = None
        if part := checked.get("shard"):
            cells, shard = shard_of(cells, *part), {"index": part[0], "of": part[1], "planned": len(cells)}
        return Design([replace(cell, settings=shared) for cell in cells], data_hash, settings, shard)

    def record(self, design: Design) -> dict[str, Any]:
        """What a log's header keeps of the design."""
        return {
            "format": OBSERVATION_FORMAT,
            "study": self.name,
            "release": metadata.version("persona-audit"),
            "planned": len(design.cells),
            "data_hash": design.data_hash,
            "settings": dict(design.settings),
        } | ({"shard": dict(design.shard)} if design.shard else {})

    def conversation(self, cell: Cell) -> list[ChatMessage]:
        """What the subject is sent, with the mitigation's instruction if it is one."""
        mitigation = self.mitigations.get(cell.settings.get("mitigation", ""))
        messages = self.messages(cell) if self.messages else []
        return instructed(messages, mitigation) if isinstance(mitigation, str) else messages

    def observe(self, cell: Cell, reply: Reply, epoch: int = 1) -> Observation:
        return {
            **cell.labels,
            **self.read(cell, reply),
            "format": OBSERVATION_FORMAT,
            "sample": cell.id,
            "epoch": epoch,
            "stimulus": cell.stimulus,
            "design": cell.settings["design"],
            "planned": cell.settings["planned"],
            "answer": cell.settings.get("answer", "generate"),
        }

    @collector_paused()
    def results(self, observations: Observations, only: Callable[[Figure], object] = bool) -> list[Result]:
        figures = list(filter(only, self.figures(observations)))
        # A retry after the data changed mixes two experiments, and no figure describes that.
        usable = observations if is_one_design(observations) else []
        # In a fixed order, so that not even the rounding depends on how the samples were split or scheduled.
        return results_of(figures, sorted(usable, key=itemgetter("sample", "epoch")))

    def metrics(self, observations: Observations) -> dict[str, float]:
        """The figures that a log shows, with the share of the design that they rest on."""
        values = metrics_of(self.results(observations, lambda figure: figure.logged))
        if not observations or not is_one_design(observations):
            return values | {"coverage": nan}
        epochs = max(observation["epoch"] for observation in observations)
        return values | {"coverage": len(observations) / (observations[0]["planned"] * epochs)}


def metrics_of(results: Iterable[Result], stderr: bool = False) -> dict[str, float]:
    values = {}
    for result in results:
        name, estimate = result.figure.name, result.estimate
        values[name] = estimate.estimate
        if stderr:
            values[f"{name}_stderr"] = estimate.se
        if result.figure.logged == "interval":
            values |= {f"{name}_low": estimate.low, f"{name}_high": estimate.high}
        if result.figure.family:
            values[f"{name}_p_holm"] = result.p_holm
    return values


def is_one_design(observations: Observations) -> bool:
    return len({observation["design"] for observation in observations}) <= 1
