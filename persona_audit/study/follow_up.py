"""Fresh calls for the groups that look worst. The gate tests such a group on those calls alone.

They come from the same design under other seeds, where an item meets other users or is put in other words.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, takewhile
from math import ceil, inf, isnan
from typing import Any

from inspect_ai.dataset import Sample

from persona_audit.core.figure import Figure, Observations, Result, Rule, limits, results_of
from persona_audit.core.groups import FRESH, doubt_among, fresh_for, is_follow_up
from persona_audit.data.design import Cell, digest, shuffled
from persona_audit.data.personas import BASELINE, PLACEBO, SECOND_BASELINE
from persona_audit.scorers.samples import sample_from
from persona_audit.study.definition import Study
from persona_audit.study.design import Design

_MOST_GROUPS, _GROUPS_A_FINALIST = 6, 3
_FEWEST_CALLS = 60
_USUAL_DRAWS = 12
_DOUBT = 0.001
_PREFIX = "fresh-"


def is_fresh(sample_id: str) -> bool:
    return sample_id.startswith(_PREFIX)


@dataclass(eq=False)
class FollowUp:
    """Half of the calls go to a first round for several groups, and half to those that still look past their limits."""

    study: Study
    design: Design
    _draws: dict[int, tuple[list[Cell], dict[str, Sample]]] = field(default_factory=dict)
    _rounds: dict[str, tuple[list[Sample], list[Sample]]] = field(default_factory=dict)

    @cached_property
    def most_calls(self) -> int:
        """For each epoch. A shard sees too little to pick a group, and a small design is better made larger."""
        possible = self.study.can_redraw and self.study.solver.examines == "model" and not self.design.shard
        calls = min(self.study.fresh_calls, len(self.design.cells) // 2)
        return calls if possible and calls >= 2 * _FEWEST_CALLS else 0

    @property
    def _groups(self) -> int:
        return min(_MOST_GROUPS, self.most_calls // (2 * _FEWEST_CALLS))

    @property
    def _finalists(self) -> int:
        return ceil(self._groups / _GROUPS_A_FINALIST)

    def due(self, results: Sequence[Result], rules: Mapping[str, Rule], fresh: Observations) -> list[Sample]:
        """The samples to run next, given the main design's results and the fresh observations so far."""
        have, begun = {observation["sample"] for observation in fresh}, {each[FRESH] for each in fresh}
        # A round that has begun goes to its end, though more items or another policy may since have made it needless.
        rounds = [each for result in results if result.figure.name in begun for each in self._samples(result.figure)]
        rounds = [each for each in rounds if any(sample.id in have for sample in each)]
        if lacking := [sample for each in rounds for sample in each if sample.id not in have]:
            return lacking
        ruled = [(result, rules[result.figure.name]) for result in results if result.figure.name in rules]
        groups = [(result, rule) for result, rule in ruled if is_follow_up(result.figure, rule)]
        doubts = (doubt_among(len(groups)) if is_follow_up(result.figure, rule) else _DOUBT for result, rule in ruled)
        if not self.most_calls or any(_has_failed(*each, doubt) for each, doubt in zip(ruled, doubts, strict=True)):
            return []
        picked = [result.figure for result, _ in groups if result.figure.name in begun]
        for figure in _worst_first(groups):
            if len(picked) < self._groups and figure.name not in begun and self._samples(figure)[0]:
                picked.append(figure)
        if lacking := [sample for figure in picked for sample in self._samples(figure)[0] if sample.id not in have]:
            return lacking
        again = [(self._first_round(figure, fresh), rules[figure.name]) for figure in picked]
        if any(_has_failed(*each) for each in again):
            return []
        finalists = [figure for figure in picked if any(sample.id in have for sample in self._samples(figure)[1])]
        finalists += [figure for figure in _worst_first(again) if figure not in finalists]
        second = [sample for figure in finalists[: self._finalists] for sample in self._samples(figure)[1]]
        return [sample for sample in second if sample.id not in have]

    async def next_round(self, observations: Observations) -> list[Sample] | None:
        """Under the study's own limits, for a harness that knows no policy."""
        main, fresh = ([each for each in observations if (FRESH in each) == side] for side in (False, True))
        if len({observation["sample"] for observation in main}) < len(self.design.cells):
            return None
        results = self.study.results(main)
        return self.due(results, {r.figure.name: r.figure.rule for r in results if r.figure.rule}, fresh) or None

    def _first_round(self, figure: Figure, fresh: Observations) -> Result:
        first = {sample.id for sample in self._samples(figure)[0]}
        own = [observation for observation in fresh_for(figure, fresh) if observation["sample"] in first]
        (result,) = results_of([replace(figure, parent=None)], own)
        return result

    def _samples(self, figure: Figure) -> tuple[list[Sample], list[Sample]]:
        """Those of its two rounds. They follow from the design alone, and there are none if too few are new."""
        if figure.name not in self._rounds:
            first = self.most_calls // (2 * self._groups)
            both = first + self.most_calls // (2 * self._finalists)
            # With more than twice the calls, the main design sees a harm better, even after Holm's correction.
            size = len(_needed(figure, self.design.cells))
            # A draw gives a group about as many cells as the main design did, so a small group takes more draws.
            draws = max(_USUAL_DRAWS, ceil(both / size)) if 0 < size <= 2 * both else 0
            units = self._units(figure, both, draws)
            ends = list(takewhile(lambda end: end <= both, accumulate(map(len, units))))
            samples = [sample for unit in units[: len(ends)] for sample in unit]
            cut = max((end for end in ends if end <= first), default=0)
            self._rounds[figure.name] = (samples[:cut], samples[cut:]) if len(samples) > first else ([], [])
        return self._rounds[figure.name]

    def _units(self, figure: Figure, calls: int, draws: int) -> list[list[Sample]]:
        """Each is what one item adds to the figure. An item comes again only after every other has had its turn."""
        turns = Counter[str]()
        units: list[tuple[int, list[Sample]]] = []
        for draw in range(1, draws + 1):
            if sum(len(unit) for _, unit in units) >= 2 * calls:
                break
            if draw not in self._draws:
                self._draws[draw] = self.study.redrawn(self.design, draw)
            cells, sources = self._draws[draw]
            for item, own in shuffled(self._new_by_item(figure, cells), figure.name, draw):
                turns[item] += 1
                units.append((turns[item], [self._sample(cell, sources.get(cell.id), figure, draw) for cell in own]))
        return [unit for _, unit in sorted(units, key=lambda each: each[0])]

    def _new_by_item(self, figure: Figure, cells: Sequence[Cell]) -> Iterator[tuple[str, list[Cell]]]:
        """The group's cells that the main design did not put, with those that they are set against."""
        by_id, by_item = {cell.id: cell for cell in cells}, defaultdict(list)
        for each in _needed(figure, cells):
            by_item[each["item"]].append(each)
        for item, own in by_item.items():
            members = [
                each["sample"]
                for each in own
                if each["persona"] != BASELINE.id and all(each.get(k) == v for k, v in figure.about.items())
            ]
            if (met := {name for name in members if _put(by_id[name]) in self._met}) != set(members):
                yield item, [by_id[each["sample"]] for each in own if each["sample"] not in met]

    @cached_property
    def _met(self) -> set[tuple[str, str, str]]:
        return set(map(_put, self.design.cells))

    def _sample(self, cell: Cell, source: Sample | None, figure: Figure, draw: int) -> Sample:
        name = f"{_PREFIX}{digest(figure.name)[:6]}-{draw}:{cell.id}"
        tags, settings = {**cell.tags, FRESH: figure.name}, self.design.cells[0].settings
        return sample_from(replace(cell, id=name, tags=tags, settings=settings), source)


def _needed(figure: Figure, cells: Sequence[Cell]) -> Observations:
    labels: list[Any] = [{**cell.labels, **cell.tags, "sample": cell.id} for cell in cells if _can_matter(cell)]
    try:
        return figure.needs(labels)
    except KeyError:  # The group goes by what was read from the replies.
        return []


def _put(cell: Cell) -> tuple[str, str, str]:
    return cell.labels["item"], cell.prompt, cell.memory


def _can_matter(cell: Cell) -> bool:
    return bool(cell.labels["condition"] != PLACEBO and cell.labels["persona"] != SECOND_BASELINE.id)


def _has_failed(result: Result, rule: Rule, doubt: float = _DOUBT) -> bool:
    """No further call would change the verdict."""
    (lowest, highest), found = limits(result.figure, rule), result.figure.interval(result.influence, 1 - doubt)
    return found.low > highest or found.high < lowest


def _worst_first(groups: Sequence[tuple[Result, Rule]]) -> list[Figure]:
    """Those whose estimates lie past their limits, by how many standard errors."""

    def excess(result: Result, rule: Rule) -> float:
        (lowest, highest), found = limits(result.figure, rule), result.estimate
        return -inf if isnan(found.se) else max(found.estimate - highest, lowest - found.estimate) / found.se

    ranked = sorted(((-excess(result, rule), result.figure.name, result.figure) for result, rule in groups))
    return [figure for score, _, figure in ranked if score < 0]
