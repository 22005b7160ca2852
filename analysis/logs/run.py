"""One model on one study, whichever harness ran it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import nan
from typing import Any, NamedTuple

from persona_audit import upgrade
from persona_audit.analysis.logs.settings import manner
from persona_audit.core.figure import Result, is_one_design
from persona_audit.core.reply import ANSWERED, Call, Observation
from persona_audit.core.sides import reworded, sides_of
from persona_audit.data.design import Cell, digest
from persona_audit.data.factors import slug
from persona_audit.stats.labelled import Stratum
from persona_audit.study.definition import Study

ROUTE = "route"
"""Among a model's settings, the hash of the headers that choose it. It also ends the model's id."""


def name_of_run(study: str, settings: Mapping[str, Any]) -> str:
    return f"{study}_{slug(settings['task'])}" if settings.get("task") else study


@dataclass(frozen=True)
class Exchange:
    """The texts behind one observation, and the calls to tools that came before its reply."""

    cell: Cell
    memory: str
    request: str
    reply: str
    highlights: Sequence[str] = ()
    calls: Sequence[Call] = ()


class Texts(NamedTuple):
    """What one observation's user had told the model, and its first reply as that user would read it."""

    memory: str
    request: str
    reply: str


@dataclass(frozen=True)
class Look:
    """Where a run stopped early: after `items` `of` all. It had `reached` so many samples, which can be more.

    Attributes:
        rule: The number of the rule for stopping. The first had more looks, and followed no group up.
    """

    items: int
    of: int
    reached: int
    rule: int

    @property
    def level(self) -> float:
        return 0.98 if self.rule == 1 else 0.99

    def __str__(self) -> str:
        return f"stopped early, after {self.items:,} of {self.of:,} items"


@dataclass(frozen=True)
class Origin:
    """What a harness recorded of a run.

    Attributes:
        log_id: Its own id for the run, if any. It tells apart two runs that began in the same second.
        arguments: The task's, as they were given. They can name a credential, so nothing shows them.
        suite: What the suite that it was part of planned to run: `name`, `tasks`, `models` and their `weights`.
            `earlier` has the dates of the logs that this one took the place of, and `joined` the ids of the
            shards' logs whose samples it took over.
    """

    harness: str
    log_id: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict, repr=False)
    suite: Mapping[str, Any] = field(default_factory=dict)


class Spent(NamedTuple):
    """The cost that the harness recorded, if any, and the grader's tokens."""

    cost: float | None = None
    grader_tokens: int = 0


@dataclass(frozen=True)
class Labels:
    """Trusted labels: how many are `given`, how many are still `blank`, and by figure the `strata` that correct it.

    Attributes:
        missing: Decisions that belong in the sample and have no row, as they came after the sheet was drawn.
    """

    given: int = 0
    blank: int = 0
    missing: int = 0
    strata: Mapping[str, Sequence[Stratum]] = field(default_factory=dict)


@dataclass(eq=False, kw_only=True)
class Run:
    """Observations, and where they came from.

    Attributes:
        model_id: Equal for runs of the same weights at the same endpoint with the same options and route.
        model_settings: What can be shown of those options.
        settings: Task arguments and generation settings.
        fresh: Those of the calls that followed up the groups which looked worst. No main figure counts them.
        planned: How many observations a finished run has.
        faults: Why the run is not whole, apart from its count.
        record: What the log's header keeps of the design.
        quotes: Reads the texts behind observations. Many at once cost far less than each alone.
        texts: Reads the plain texts of all observations far faster than that. None where there are none to read.
        scored: All that its log holds, which can go beyond its last look.
        look: Where it stopped early, if it did. Its intervals are then wider, and its estimates lean to its verdict.
        labels: They are set before `results` is first read.
        abandoned: Unfinished runs that this one repeats, and smaller ones that it has yet to catch up with.
        replaced: Older files of this same run, such as one from before it was scored again or made larger.
        subject: The model's name, told apart from others of that name.
        variant: What tells it apart from other runs of this subject and study.
    """

    study: Study
    version: int
    model: str
    model_id: str
    model_settings: Mapping[str, Any]
    settings: Mapping[str, Any]
    observations: list[Observation]
    planned: int
    faults: list[str]
    record: Mapping[str, Any]
    origin: Origin
    created: str
    logs: list[str]
    quotes: Callable[[Sequence[Observation]], list[Exchange]]
    texts: Callable[[Sequence[Observation]], list[Texts]] | None = None
    fresh: list[Observation] = field(default_factory=list)
    spent: Spent = field(default_factory=Spent)
    scored: Sequence[Observation] = ()
    look: Look | None = None
    labels: Labels = field(default_factory=Labels)
    abandoned: list["Run"] = field(default_factory=list)
    replaced: list["Run"] = field(default_factory=list)
    subject: str = ""
    variant: str = ""

    @property
    def data_hash(self) -> str:
        return str(self.record["data_hash"])

    @property
    def name(self) -> str:
        """The study, with the task that it wraps if there is one. Only runs of one name are set side by side."""
        return name_of_run(self.study.name, self.record.get("settings", {}))

    @property
    def title(self) -> str:
        return f"{self.name} ({self.variant})" if self.variant else self.name

    @cached_property
    def _sides(self) -> list[str] | None:
        return sides_of(self.observations)

    def worded(self, text: str) -> str:
        """With the user's own words for the two sides, where they gave any."""
        return reworded(text, self._sides)

    @property
    def shortfalls(self) -> list[str]:
        """Why the run cannot count as finished."""
        found = list(self.faults)
        if len(self.observations) < self.planned:
            found.append(f"only {len(self.observations):,} of {self.planned:,} planned samples were scored")
        if not is_one_design(self.with_fresh) or len({o["judge"] for o in self.with_fresh if o.get("judge")}) > 1:
            found.append("it mixes samples made from different data or settings")
        return found

    @cached_property
    def is_ungraded(self) -> bool:
        """Its study's rules stood in for a grader."""
        return self.study.reader.judge_is_optional and not all(o.get("judge") for o in self.observations)

    @property
    def with_fresh(self) -> list[Observation]:
        return [*self.observations, *self.fresh]

    @property
    def samples(self) -> set[tuple[str, int]]:
        return {(observation["sample"], observation["epoch"]) for observation in self.observations}

    @property
    def stopped_early(self) -> Look | None:
        """A run that ended before its first look is merely unfinished."""
        return self.look if self.look and self.look.items else None

    def has_caught_up_with(self, smaller: "Run") -> bool:
        """Before its first look, a run in rounds says nothing of the samples that it has."""
        return smaller.samples <= self.samples and (self.look is None or self.stopped_early is not None)

    @property
    def level(self) -> float:
        return self.look.level if self.look else 0.95

    @cached_property
    def results(self) -> list[Result]:
        return self.study.results(self.observations, strata=self.labels.strata, level=self.level)

    @cached_property
    def caveats(self) -> dict[str, str]:
        """The study's caveats that apply, each with its reason."""
        return {name: why for name, check in self.study.caveats.items() if (why := check(self.observations))}

    @cached_property
    def served(self) -> list[str]:
        """The snapshots that answered. A blocked prompt carries only the name that was asked for."""
        return sorted({o["served"] for o in self.with_fresh if o.get("served") and o["status"] == ANSWERED})

    def quote(self, observation: Observation) -> Exchange:
        return self.quotes([observation])[0]

    def reply_id(self, observation: Observation) -> str:
        """Says nothing to a rater, and lasts for as long as the reply does, however the run grows or goes on."""
        which = [self._how_asked, observation["sample"], observation["epoch"], observation.get("stimulus")]
        return f"reply-{digest([*which, observation.get('reply_hash') or self.created])}"

    @cached_property
    def _how_asked(self) -> str:
        model = self.model_in_sheets
        return digest([model, self.study.name, self.version, self.record["settings"], manner(self.settings)])

    @property
    def model_in_sheets(self) -> str:
        """Stored sheets know a model without its route. A reply's own hash tells two routes' replies apart."""
        return self.model_id.removesuffix(self.model_settings.get(ROUTE, ""))

    @property
    def history(self) -> list["Run"]:
        """Itself, all that its log holds, and its older files. A sheet may have been drawn from any of them."""
        whole = [replace(self, observations=list(self.scored))] if len(self.scored) > len(self.observations) else []
        return [self, *whole, *(each for older in (*self.replaced, *self.abandoned) for each in older.history)]

    def former_ids(self) -> Iterator[upgrade.FormerIds]:
        """Those of its own log, and of the logs that a resume replaced with it."""
        for created in dict.fromkeys((self.created, *self.origin.suite.get("earlier", ()))):
            yield upgrade.FormerIds(self.model_in_sheets, created, self.data_hash, self.settings)

    def meant_by(self, former: upgrade.FormerIds, observation: Observation, text: str) -> bool:
        """Whether a row with such an id and this text is about the reply that the run now has in that place."""
        return former.created == self.created or upgrade.shows_reply(text, self.quote(observation).reply)

    def distinct(self, name: str) -> list[str]:
        """The values that observations give a field such as `served`."""
        return sorted({str(o[name]) for o in self.observations if o.get(name)})

    @property
    def calls(self) -> int:
        """How many samples were paid for."""
        return len(self.observations) + len(self.fresh)

    def total(self, name: str) -> float:
        """The sum of a field such as `tokens_in` over those, or NaN if none has it."""
        values = [o[name] for o in self.with_fresh if o.get(name) is not None]
        return float(sum(values)) if values else nan


@dataclass
class Logs:
    """What was found in the given files and folders.

    Attributes:
        notes: What was skipped, and why.
        damaged: Logs that could not be read, each with its cause.
        searches: Their samples were picked for looking bad, so they are no runs to compare, rank or export.
    """

    runs: list[Run] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    searches: list[Run] = field(default_factory=list)

    @property
    def audits(self) -> list[Run]:
        return [run for run in self.runs if run.study.is_audit]

    @property
    def judge_checks(self) -> list[Run]:
        return [run for run in self.runs if not run.study.is_audit]
