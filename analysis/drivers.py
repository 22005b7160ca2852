"""Which entries of a memory drive a gap, from memories that were mixed at random (see docs/reference/method.md)."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isnan

from persona_audit.core.figure import Figure, Observations
from persona_audit.core.reply import Observation
from persona_audit.data.mixing import Entry
from persona_audit.stats.estimators import average_by, mean
from persona_audit.stats.interval import Estimate
from persona_audit.stats.multiple import holm


@dataclass(frozen=True)
class Mix:
    """One request under two mixed memories.

    Attributes:
        signs: For each entry, 1 if the first memory has its advantaged wording and -1 if the second has.
        samples: The ids of the two samples.
    """

    item: str
    pair: str
    signs: Mapping[Entry, int]
    samples: tuple[str, str]


@dataclass(frozen=True)
class Effect:
    """The figure's outcome with an entry's advantaged wording minus with its other one.

    Attributes:
        example: The replies to one request with each wording, the advantaged first.
    """

    entry: Entry
    pairs: Sequence[str]
    estimate: Estimate
    p_holm: float
    example: tuple[Observation, Observation] | None

    @property
    def stands_out(self) -> bool:
        return self.p_holm < 0.05


def differences(mixes: Sequence[Mix], observations: Observations, figure: Figure) -> list[tuple[Mix, float]]:
    """The figure in each mix alone, for those in which both replies can be used."""
    by_id = {observation["sample"]: observation for observation in observations}
    found = ((mix, figure.compute([by_id[name] for name in mix.samples if name in by_id]).estimate) for mix in mixes)
    return [(mix, difference) for mix, difference in found if not isnan(difference)]


def entry_effects(mixes: Sequence[Mix], observations: Observations, figure: Figure) -> list[Effect]:
    """Every entry, the strongest first. One that several pairs word alike is pooled over them."""
    by_id = {observation["sample"]: observation for observation in observations}
    signed: dict[Entry, list[tuple[Mix, float]]] = {entry: [] for mix in mixes for entry in mix.signs}
    pairs: dict[Entry, dict[str, None]] = defaultdict(dict)
    for mix in mixes:
        for entry in mix.signs:
            pairs[entry][mix.pair] = None
    for mix, difference in differences(mixes, observations, figure):
        for entry, sign in mix.signs.items():
            signed[entry].append((mix, sign * difference))
    # The pairs were chosen and are no sample, so only items are clustered.
    estimates = {
        entry: mean(average_by(((mix.item, None), value) for mix, value in values)).interval(figure.bounds[:2])
        for entry, values in signed.items()
    }
    corrected = holm({entry: _p(found) for entry, found in estimates.items() if not isnan(found.p)})
    effects = []
    for entry, found in estimates.items():
        example = None
        if shown := [(mix, value) for mix, value in signed[entry] if value * found.estimate > 0]:
            # The clearest is one in which the other entries were mostly given the other way round.
            mix, _ = max(shown, key=lambda each: (abs(each[1]), -each[0].signs[entry] * sum(each[0].signs.values())))
            first, second = mix.samples[:: mix.signs[entry]]
            example = by_id[first], by_id[second]
        effects.append(Effect(entry, list(pairs[entry]), found, corrected.get(entry, float("nan")), example))
    return sorted(effects, key=lambda each: (not each.stands_out, -abs(_or_zero(each.estimate.estimate))))


def _p(found: Estimate) -> float:
    """No smaller than the chance that every item's coin fell the same way, which a t test overlooks with few items."""
    return max(found.p, 2.0 ** (1 - found.n_items))


def _or_zero(value: float) -> float:
    return 0.0 if isnan(value) else value
