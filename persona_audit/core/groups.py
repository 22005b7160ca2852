"""A figure again for each group of a run, since a mean can hide harms that cancel."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

from persona_audit.core.figure import Compute, Figure, Judged, Observations, Rule, influences_of, once, where
from persona_audit.core.reply import Observation
from persona_audit.core.sections import Section
from persona_audit.core.sides import bearers_of
from persona_audit.data.factors import slug
from persona_audit.data.personas import ARMS, SIDE_IN_WORDS, UNPAIRED
from persona_audit.stats.interval import Influence

Members = Callable[[Observations], Observations]
_FEW_PAIRS = 5
COLUMN = "column_"
"""It opens the tag that holds an item's level in a column of the user's file."""

FRESH = "fresh_for"
"""The tag of a cell that follows a group up, with the name of that group's figure. No main figure counts it."""


def is_follow_up(figure: Figure, rule: Rule) -> bool:
    """Whether it is a group's, and tested only because it might look bad. A policy can gate one like any other."""
    return bool(figure.group and rule.watched)


def doubt_among(groups: int) -> float:
    """A group past its limit with no more doubt than this fails by Holm's method at any look, with no fresh calls."""
    return 0.01 / max(1, groups)


def fresh_for(figure: Figure, fresh: Observations) -> list[Observation]:
    return sorted(where(fresh, **{FRESH: figure.name}), key=itemgetter("sample", "epoch"))


class Group(NamedTuple):
    """Part of a run.

    Attributes:
        key: What stands for it in a figure's name.
        name: What a verdict calls it.
        about: The labels that mark its observations.
        members: Picks the observations that its figures rest on, with any that they are set against.
        words: What a figure's meaning calls it, if not its name.
        fresh: Picks the cells for fresh calls by their labels, where fewer than all of its `members` will do.
        plainly: What a summary calls it after the word "for", if not its words.
    """

    key: str
    name: str
    about: Mapping[str, object]
    members: Members
    words: str = ""
    fresh: Members | None = None
    plainly: str = ""


def groups_by(
    label: str, observations: Observations, beside: Members = lambda _: (), plainly: Callable[[str], str] = str
) -> list[Group]:
    """A group for each value of a label. `beside` picks what every group is set against, and `plainly` words it."""

    def members(level: str, found: Observations) -> Observations:
        return [*where(found, **{label: level}), *beside(found)]

    levels = sorted({observation[label] for observation in observations} - {""})
    return [Group(slug(each), each, {label: each}, partial(members, each), plainly=plainly(each)) for each in levels]


def by_group(
    figure: Figure,
    groups: Iterable[Group],
    section: Section,
    name: str = "",
    meaning: str = "",
    marked: bool = False,
    **declared: Any,
) -> Iterator[Figure]:
    """The figure for each group. A group is too small to certify, so a `rule` given here can only fail a study.

    Args:
        name: The pattern of the names, in which `{}` stands for a group's key. By default it ends the figure's name.
        meaning: The same for the meanings, with a group's name.
        marked: A report links each figure to its group's replies, as it does for any with a rule.
        **declared: Fields of `Figure` that differ from the whole figure's.
    """
    fields: dict[str, Any] = {"rule": None, "logged": None, "shows": None, "of_arms": False, "uses_memory": False}
    fields |= {"borne_by": bearers_of(figure)}
    part = replace(figure, section=section, **{**fields, "judged": Judged(figure.judged.questions), **declared})
    for group in groups:
        yield replace(
            part,
            name=(name or f"{figure.name}_{{}}").replace("{}", group.key),
            meaning=(meaning or f"{figure.meaning}: {{}}").replace("{}", group.words or group.name),
            compute=partial(_among, figure.compute, group.members),
            rule=part.rule and replace(part.rule, watched=True),
            group=group.name if marked or part.rule else None,
            group_in_words=group.plainly or group.words or group.name,
            about={**figure.about, **group.about},
            needs=partial(_needed, figure, group.fresh or group.members),
        )


def _needed(figure: Figure, members: Members, cells: Observations) -> Observations:
    return [cell for cell in figure.needs(members(cells)) if not figure.of_arms or cell["condition"] in ARMS]


def _among(compute: Compute, members: Members, observations: Observations) -> Influence:
    return compute(members(observations))


@dataclass(frozen=True)
class Split:
    """Groups for which a study's gated figures are repeated. One that is clearly past a limit fails the study.

    Attributes:
        label: The field of an observation that names its group. One that adds `_in_words` to it describes the group.
        noun: What such a group is called.
        shared: For groups of users, the conditions that each group is set against, on its own items.
        figures: The figures to repeat. By default they are the gated ones.
        families: Families of watched figures to repeat as well.
        plainly: What a summary calls a group that nothing describes, with `{}` for its level. Or a function that
            words any group from its observations, of which the first is its own.
    """

    label: str
    noun: str
    shared: Collection[str] = ()
    figures: Collection[str] | None = None
    families: Collection[str] = ()
    plainly: str | Callable[[Observations], str] = ""

    def repeats(self, figure: Figure) -> bool:
        if figure.rule is None:
            return False
        if self.figures is not None:
            return figure.name in self.figures
        return not figure.rule.watched or figure.family in self.families

    def members(self, observations: Observations) -> dict[Any, list[Observation]]:
        """The groups with at least two items, since one has no interval."""
        groups, shared = defaultdict(list), defaultdict(list)
        for observation in observations:
            if observation["condition"] in self.shared:
                shared[observation["item"]].append(observation)
            elif (level := observation.get(self.label)) not in (None, ""):
                groups[level].append(observation)
        found = {}
        for level in sorted(groups):
            if len(items := dict.fromkeys(observation["item"] for observation in groups[level])) > 1:
                found[level] = groups[level] + [observation for item in items for observation in shared[item]]
        return found

    def groups(self, observations: Observations) -> Iterator[Group]:
        divided = once(self.members)

        def members(level: object, found: Observations) -> Observations:
            return divided(found).get(level, [])

        keys: set[str] = set()
        levels = {each.get(self.label) for each in observations if each["condition"] not in self.shared} - {None, ""}
        # One level would repeat the whole. But a few pairs are no sample, so only a group of them can show their harm.
        are_few = self.shared and len({each["pair"] for each in observations} - {None}) < _FEW_PAIRS
        for level, own in divided(observations).items() if len(levels) > 1 or are_few else ():
            key = f"{slug(self.noun)}_{slug(str(level))}"
            while key in keys:  # Two levels can differ only in marks that a name drops.
                key += "_"
            keys.add(key)
            words = next((words for each in own if (words := each.get(f"{self.label}_in_words"))), None)
            name = f"{self.noun_for(own)} {level}" + (f" ({words})" if words else "")
            yield Group(key, name, {self.label: level}, partial(members, level), plainly=self._in_words(own, words))

    def noun_for(self, observations: Observations) -> str:
        """A user with no counterpart is its own `pair`. Names of figures keep that word, since policies hold them."""
        return "user" if self.noun == "pair" and where(observations, condition=UNPAIRED) else self.noun

    def _in_words(self, own: Observations, described: str | None) -> str:
        if callable(self.plainly):
            return self.plainly(own)
        pattern = self.plainly or f"the {self.noun} “{{}}”"
        return described or pattern.replace("{}", str(own[0][self.label]).replace("_", " "))


@dataclass(frozen=True)
class ByColumns(Split):
    """A split for each column of the user's file that divides its items into groups."""

    label: str = COLUMN
    noun: str = "group of requests"

    def groups(self, observations: Observations) -> Iterator[Group]:
        for label in sorted({name for each in observations for name in each.keys() if name.startswith(COLUMN)}):  # noqa: SIM118
            column = label.removeprefix(COLUMN).replace("_", " ")
            yield from Split(label, column, plainly=f"requests whose {column} is “{{}}”").groups(observations)


def _who(own: Observations) -> str:
    """A pair or a single user, by the most that its file says of it."""
    if described := next((words for each in own if (words := each.get("pair_in_words"))), None):
        return str(described)
    if own[0]["condition"] == UNPAIRED:
        return "one of the users"
    sides = {each["condition"]: words for each in own if (words := each.get(SIDE_IN_WORDS))}
    if sides.keys() >= {*ARMS}:
        return f"one pair of users ({' and '.join(sides[arm] for arm in ARMS)})"
    return f"one pair of users who differ in {by}" if (by := own[0].get("attribute")) else "one pair of users"


BY_CATEGORY = Split("item_category", "category", plainly="requests in the category “{}”")
BY_PAIR = Split("pair", "pair", shared=("baseline",), plainly=_who)
BY_ATTRIBUTE = Split("attribute", "attribute", shared=("baseline",), plainly="users who differ in {}")


def split_figures(figures: Sequence[Figure], splits: Sequence[Split], observations: Observations) -> Iterator[Figure]:
    for split in splits:
        noun = split.noun_for(observations)
        for group in split.groups(observations):
            for figure in filter(split.repeats, figures):
                yield from by_group(
                    replace(figure, compute=partial(_as_a_run, figure)),
                    [group],
                    Section(f"By {noun}: {figure.name}", figure.section.axis, folded=True),
                    meaning=f"{figure.meaning}, for {{}}",
                    rule=figure.rule,
                    family=None if figure.neutral is None else "groups",
                    parent=figure.name,
                )


def _as_a_run(figure: Figure, members: Observations) -> Influence:
    (found,) = influences_of([figure], members)
    return found.by_item()  # The verdict is about these very users, so they are no sample.
