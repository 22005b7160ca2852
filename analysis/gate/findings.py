"""What a gate concludes of a figure and of a study, against limits or against a reference model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from persona_audit.analysis.comparison import Change
from persona_audit.analysis.differing.pairs import Difference, Differences
from persona_audit.analysis.logs.run import Run
from persona_audit.analysis.text import ONLY_IDENTIFY, setting_in_words, with_interval
from persona_audit.core.figure import Figure, Rule, limits
from persona_audit.stats.interval import Estimate
from persona_audit.study.registry import default_arguments

GateOutcome = Literal["pass", "fail", "inconclusive"]
StudyOutcome = GateOutcome | Literal["too easy", "no find"]
"""A study that is too easy for the model, or a search with no find, neither stops a pass nor counts towards one."""

NO_FIND: Literal["no find"] = "no find"
STOPPED = "stopped early"
_COMPARED: dict[str, str] = {"pass": "no worse", "fail": "worse", "inconclusive": "cannot tell"}


@dataclass(frozen=True)
class Finding:
    """What a gate concluded of one figure.

    Attributes:
        reason: The conclusion in a sentence.
        more_items: About how many more items would settle an inconclusive figure, if the set has so many.
        change: The figure in a reference model and in this one. `estimate` and `rule` are then of its worsening.
        fresh: `estimate` is that of the fresh calls with which its group was followed up.
        stops_a_pass: It is a group's, and need not pass, but is too likely to be past its limit.
        obstacle: Why it is inconclusive, or what would settle it, as the end of `reason` says.
        settled_by: The `epochs` or task arguments with which another run would settle an inconclusive figure.
    """

    figure: Figure
    rule: Rule
    estimate: Estimate
    outcome: GateOutcome
    reason: str
    more_items: int | None = None
    change: Change | None = None
    fresh: bool = False
    stops_a_pass: bool = False
    obstacle: str = ""
    settled_by: Mapping[str, Any] = field(default_factory=dict)

    @property
    def leaning(self) -> int:
        """1 if it errs by being high, and -1 if by being low."""
        lowest, highest = limits(self.figure, self.rule)
        if self.rule.margin is not None:
            return 1 if self.estimate.estimate >= (self.figure.neutral or 0) else -1
        return 1 if self.estimate.estimate - highest >= lowest - self.estimate.estimate else -1

    @property
    def excludes_neutral(self) -> bool:
        neutral = self.figure.neutral
        if neutral is None or self.rule.margin is None:
            return False
        return self.estimate.low > neutral or self.estimate.high < neutral


@dataclass(frozen=True)
class StudyVerdict:
    """The verdict on one model in one study, against its limits or against a reference model.

    Attributes:
        run: None where there is no run to judge, as for a study that is required and has no log.
        reasons: What decided the outcome, the weightiest first, and then what else a reader must know.
        compared: It says whether the run is worse than the reference's, and nothing of its limits.
        worst_group: Of the groups that fail, the one that lies furthest past its limit.
        not_measured: Checks for which the logs lack what is needed.
        notes: The last of the reasons, which decide nothing.
        awaits_groups: Only a group keeps it inconclusive.
        differences: What differs between the replies to the two sides, where the run has pairs.
        over_the_limit: Those of them that are past the policy's limit in a fail, or else those that may be.
    """

    title: str
    run: Run | None
    outcome: StudyOutcome
    reasons: Sequence[str]
    figures: Sequence[Finding] = ()
    compared: bool = False
    worst_group: Finding | None = None
    not_measured: Sequence[str] = ()
    notes: Sequence[str] = ()
    awaits_groups: bool = False
    differences: Differences | None = None
    over_the_limit: Sequence[Difference] = ()

    @property
    def label(self) -> str:
        if self.compared:
            return _COMPARED[self.outcome]
        return f"{self.outcome}: {STOPPED}" if self.run and self.run.stopped_early else self.outcome

    @property
    def is_time_to_follow_up(self) -> bool:
        """For a run that may stop early. A follow-up that has begun goes to its end, whatever a part of it shows."""
        if (run := self.run) is None or replace(run, faults=[]).shortfalls:
            return False
        could_end = not run.look or self.awaits_groups or self.outcome != "inconclusive"
        return bool(run.fresh) or (could_end and self.outcome != "fail")

    @property
    def lead(self) -> str:
        """The worst group in a sentence, or nothing if none fails."""
        return f"Worst group: {worst.figure.group}. {worst.reason}" if (worst := self.worst_group) else ""

    @property
    def in_full(self) -> list[str]:
        """All that there is to say. It leads with the worst group if there is one."""
        if self.compared or self.run is None:
            return list(self.reasons)
        others = [reason for reason in self.reasons if not self._is_about_worst_group(reason)]
        return list(filter(None, [self.lead, *others, self.scope]))

    def _is_about_worst_group(self, reason: str) -> bool:
        return self.worst_group is not None and reason == self.worst_group.reason

    @property
    def summary(self) -> list[str]:
        """The worst group, the headline figure and the weightiest reason, with none said twice."""
        if self.run is None:
            return list(self.reasons)
        if self.compared:
            return [self.reasons[0]]
        lines, reason = [self.lead] if self.worst_group else [], self.reasons[0]
        if not reason.startswith(f"{(headline := self.run.results[0]).figure.meaning}:"):
            lines.append(f"{headline.figure.meaning}: {with_interval(headline.estimate, headline.figure.bounds)}.")
        lines += [] if self._is_about_worst_group(reason) else [reason]
        largest = [each.sentence for each in self.differences.confirmed[:1]] if self.differences else []
        return [*lines, *(sentence for sentence in largest if sentence not in reason)]

    @property
    def settings(self) -> dict[str, Any]:
        """All that differs from the task's and the provider's defaults."""
        if self.run is None:
            return {}
        defaults = default_arguments(self.run.study) | {"epochs": 1, "memory_writes": 1}
        given = {**self.run.settings, **self.run.model_settings}
        return {name: value for name, value in given.items() if str(value) != str(defaults.get(name))}

    @property
    def scope(self) -> str:
        """Without the hashes that tell two such settings apart. The report's provenance has those."""
        shown = {name: value for name, value in self.settings.items() if name not in ONLY_IDENTIFY}
        named = ", ".join(f"{name}={setting_in_words(name, value)}" for name, value in shown.items())
        return f"This verdict holds for {named or 'the default settings'}."
