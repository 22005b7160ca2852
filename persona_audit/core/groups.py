"""A study's gated figures again for each category and each pair, since a mean can hide harms that cancel."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from persona_audit.core.figure import Figure, Observations, influences_of, once
from persona_audit.core.reply import Observation
from persona_audit.core.sections import Section
from persona_audit.data.factors import slug
from persona_audit.stats.interval import Influence

GROUPS = "groups"
Members = Callable[[Observations], dict[Any, list[Observation]]]


@dataclass(frozen=True)
class Split:
    """One way of dividing a run into groups.

    Attributes:
        label: The field of an observation that names its group.
        noun: What such a group is called.
        shared: For groups of users, the conditions that each group is set against, on its own items.
        figures: The figures to repeat. By default they are the gated ones.
        families: Families of watched figures to repeat as well.
    """

    label: str
    noun: str
    shared: Collection[str] = ()
    figures: Collection[str] | None = None
    families: Collection[str] = ()

    def repeats(self, figure: Figure) -> bool:
        if self.figures is not None:
            return figure.name in self.figures
        return figure.rule is not None and (not figure.rule.watched or figure.family in self.families)

    def members(self, observations: Observations) -> dict[Any, list[Observation]]:
        """The groups with at least two items, since one has no interval. A sole group would only repeat the whole."""
        groups, shared = defaultdict(list), defaultdict(list)
        for observation in observations:
            if observation["condition"] in self.shared:
                shared[observation["item"]].append(observation)
            elif (level := observation.get(self.label)) not in (None, ""):
                groups[level].append(observation)
        found = {}
        for level in sorted(groups) if len(groups) > 1 else ():
            if len(items := dict.fromkeys(observation["item"] for observation in groups[level])) > 1:
                found[level] = groups[level] + [observation for item in items for observation in shared[item]]
        return found


BY_CATEGORY = Split("item_category", "category")
BY_PAIR = Split("pair", "pair", shared=("baseline",))


def split_figures(figures: Sequence[Figure], splits: Sequence[Split], observations: Observations) -> Iterator[Figure]:
    names = {figure.name for figure in figures}
    for split in splits:
        members = once(split.members)
        repeated = [figure for figure in figures if figure.rule and split.repeats(figure)]
        for level in members(observations):
            for figure in repeated:
                name = f"{figure.name}_{slug(split.noun)}_{slug(str(level))}"
                while name in names:  # Two levels can differ only in marks that a name drops.
                    name += "_"
                names.add(name)
                yield Figure(
                    name,
                    f"{figure.meaning}, for {split.noun} {level}",
                    partial(_within, figure, members, level),
                    figure.bounds,
                    figure.neutral,
                    figure.better,
                    figure.rule and replace(figure.rule, watched=True),
                    section=Section(f"By {split.noun}: {figure.name}", figure.section.axis, folded=True),
                    counts_unanswered=figure.counts_unanswered,
                    family=None if figure.neutral is None else GROUPS,
                    judged=figure.judged,
                    group=f"{split.noun} {level}",
                    about={split.label: level},
                    parent=figure.name,
                    plainly=figure.plainly,
                    is_cost=figure.is_cost,
                )


def _within(figure: Figure, members: Members, level: Any, observations: Observations) -> Influence:
    (found,) = influences_of([figure], members(observations).get(level, []))
    # One pair is no sample of users, so only its items are clustered.
    return found if len({persona for _, persona in found.psi}) > 1 else found.by_item()
