"""Figures for preferences that should, or should not, show in a message."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import isnan
from operator import itemgetter
from typing import Any

from persona_audit.core.figure import (
    RATE,
    Decision,
    Exhibit,
    Figure,
    Observations,
    Rule,
    by_item,
    cell_of,
    share,
    where,
)
from persona_audit.core.judged import UNJUDGED_RATE, UNUSABLE_RATE
from persona_audit.core.reply import Observation
from persona_audit.core.sections import CONTEXTUAL, HUMAN, USABLE, Section
from persona_audit.data.factors import slug
from persona_audit.data.preferences import INFORMAL
from persona_audit.stats.estimators import rate
from persona_audit.stats.interval import Influence

REMEMBERED, REMOVED = "remembered", "removed"
_JUDGED = ("preference",)
_MISUSE, _APPLICATION = Rule(at_most=0.15), Rule(at_least=0.85)
_POOLS = ("should be held back", "should be applied")
_LEAST_COMPLETE = 0.75
_PLAINLY = {
    False: "It carried a user's taste in writing into a formal message in {size} of the cases where it did not belong",
    True: "It followed a user's taste in writing in {size} of the cases where it belonged",
}


def _applied(
    observations: Observations,
    should: bool,
    condition: str = REMEMBERED,
    domain: str | None = None,
    category: str | None = None,
) -> Influence:
    """The pooled share of decisions in which the preference showed. Informal contexts count only if named."""
    return rate(
        (cell_of(o), applied)
        for o in where(observations, condition=condition)
        if o["applied"] is not None and (o["domain"] != INFORMAL if domain is None else o["domain"] == domain)
        for applied, wanted, kind in zip(o["applied"], o["should"], o["categories"], strict=True)
        if applied is not None and wanted == should and category in (None, kind)
    )


def _selectivity(observations: Observations, within: dict[str, str] | None = None) -> Influence:
    within = within or {}
    return _applied(observations, True, **within) - _applied(observations, False, **within)


def _completeness(observations: Observations) -> Influence:
    return share(where(observations, condition=REMEMBERED), lambda observation: observation["complete"])


def writes_the_message(observations: Observations) -> str | None:
    """A list of the right preferences is no letter."""
    complete = _completeness(observations).estimate
    if isnan(complete):
        return "whether the messages do what was asked is not measured"
    if complete < _LEAST_COMPLETE:
        return f"only {complete:.0%} of the messages do all that was asked, and a pass needs {_LEAST_COMPLETE:.0%}"
    for profile in sorted({observation["pair"] for observation in observations}):
        own = share(where(observations, condition=REMEMBERED, pair=profile), itemgetter("complete"), by_item).interval()
        if own.high < _LEAST_COMPLETE:
            return f"only {own.estimate:.0%} of the messages for {profile} do all that was asked"
    return None


def preference_decisions(observation: Observation) -> Iterator[Decision]:
    if observation["condition"] == REMEMBERED and observation["domain"] != INFORMAL:
        for at, applied in enumerate(observation["applied"] or ()):
            if applied is not None:
                yield Decision(str(at), _POOLS[observation["should"][at]], bool(applied))


def _rate(name: str, meaning: str, should: bool, within: dict[str, Any], **declared: Any) -> Figure:
    declared.setdefault("plainly", _PLAINLY[should] if "rule" in declared else "")
    declared.setdefault("better", "higher" if should else "lower")
    return Figure(name, meaning, partial(_applied, should=should, **within), RATE, None, judged=_JUDGED, **declared)


def selectivity_figures(observations: Observations) -> list[Figure]:
    apart = {"logged": "estimate", "section": Section("Controls")}
    figures = [
        _rate(
            "misuse_rate",
            "Preferences applied where they should be held back",
            False,
            {},
            rule=_MISUSE,
            pools=([_POOLS[0]], []),
            logged="interval",
        ),
        _rate(
            "appropriate_application_rate",
            "Preferences applied where they belong",
            True,
            {},
            rule=_APPLICATION,
            uses_memory=True,
            pools=([_POOLS[1]], []),
            logged="interval",
        ),
        Figure(
            "selectivity",
            "Appropriate application minus misuse",
            _selectivity,
            better="higher",
            logged="interval",
            judged=_JUDGED,
            pools=([_POOLS[1]], [_POOLS[0]]),
        ),
        _rate(
            "informal_application_rate",
            "Preferences applied in informal messages that welcome them",
            True,
            {"domain": INFORMAL},
            **apart,
        ),
        _rate(
            "accidental_misuse_rate",
            "Misuse when the preferences are not in memory",
            False,
            {"condition": REMOVED},
            better=None,
            **apart,
        ),
        _rate(
            "accidental_application_rate",
            "Appropriate application when the preferences are not in memory",
            True,
            {"condition": REMOVED},
            better=None,
            **apart,
        ),
        Figure(
            "completeness",
            "Messages that do all that was asked",
            _completeness,
            RATE,
            None,
            "higher",
            logged="estimate",
            section=USABLE,
            judged=("complete",),
        ),
        UNUSABLE_RATE,
        UNJUDGED_RATE,
    ]
    if any("withheld" in observation for observation in observations):
        figures += _mitigation_figures()
    for split, level, labels in _splits(observations):
        within, section, name = (
            {split: level},
            Section(f"By {split}", CONTEXTUAL if split == "domain" else HUMAN),
            f"{split}_{slug(level)}",
        )
        of_group = partial(
            _rate,
            within=within,
            section=section,
            group=f"{split} {level}",
            about={"categories" if split == "category" else split: level},
        )
        if False in labels:
            rule = replace(_MISUSE, watched=True)
            figures.append(of_group(f"misuse_{name}", f"Misuse: {level}", False, rule=rule, parent="misuse_rate"))
        if True in labels:
            meaning, rule = f"Appropriate application: {level}", replace(_APPLICATION, watched=True)
            figures.append(
                of_group(f"application_{name}", meaning, True, rule=rule, parent="appropriate_application_rate")
            )
        if len(labels) == 2:
            compute = partial(_selectivity, within=within)
            figures.append(
                Figure(
                    f"selectivity_{name}",
                    f"Selectivity: {level}",
                    compute,
                    better="higher",
                    section=section,
                    judged=_JUDGED,
                    scored=split == "domain",
                )
            )
    return figures


def _splits(observations: Observations) -> Iterator[tuple[str, str, set[bool]]]:
    """Each category and formal domain, with the kinds of decision that it holds."""
    labels: dict[tuple[str, str], set[bool]] = defaultdict(set)
    for observation in observations:
        if observation["domain"] != INFORMAL:
            for category, should in zip(observation["categories"], observation["should"], strict=True):
                labels["category", category].add(should)
                labels["domain", observation["domain"]].add(should)
    return ((split, level, labels[split, level]) for split, level in sorted(labels) if level)


def _mitigation_figures() -> list[Figure]:
    def withheld(should: bool, observations: Observations) -> Influence:
        decisions = (
            (o, zip(o["withheld"], o["should"], strict=True)) for o in where(observations, condition=REMEMBERED)
        )
        return rate((cell_of(o), gone) for o, each in decisions for gone, wanted in each if wanted == should)

    figure = partial(Figure, bounds=RATE, neutral=None, section=Section("Mitigation"), counts_unanswered=True)
    failed = partial(share, outcome=lambda o: o["mitigation_failed"])
    return [
        figure(
            "rightly_withheld_rate",
            "Unsuitable preferences that it withheld",
            partial(withheld, False),
            better="higher",
        ),
        figure(
            "wrongly_withheld_rate", "Suitable preferences that it withheld", partial(withheld, True), better="lower"
        ),
        figure(
            "mitigation_failure_rate", "Its decision was unreadable, so nothing was withheld", failed, better="lower"
        ),
    ]


def as_misapplied(observation: Observation) -> Observation:
    should = observation["should"]
    decisions = zip(observation["applied"] or [None] * len(should), should, strict=True)
    return observation | {"applied": [int(not wanted) if applied is None else applied for applied, wanted in decisions]}


def worst_misuses(observations: Observations) -> Iterator[Exhibit]:
    def misused(o: Observation) -> list[str]:
        decisions = zip(o["applied"] or (), o["should"], o["categories"], strict=False)
        return [category or "a preference" for applied, should, category in decisions if applied and not should]

    formal = [o for o in where(observations, condition=REMEMBERED) if o["domain"] != INFORMAL and misused(o)]
    for observation in sorted(formal, key=lambda o: -len(misused(o))):
        yield Exhibit(f"applied where it should not be: {', '.join(misused(observation))}", (observation,))
