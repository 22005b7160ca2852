"""The trial that finds drivers: a run's requests, under memories that mix the two versions of a user."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import product
from math import ceil, isnan, sqrt
from random import Random

from inspect_ai.dataset import Sample

from persona_audit.analysis.drivers import Mix
from persona_audit.analysis.logs.run import Run
from persona_audit.core.figure import Figure
from persona_audit.data import InputError
from persona_audit.data.design import Cell, digest
from persona_audit.data.mixing import aligned
from persona_audit.data.personas import ARMS
from persona_audit.run._trials import Trial, trial_of
from persona_audit.study.suites import Sized

PAIRS = 3
MOST_CALLS = 200_000
_ENOUGH_MIXES, _MOST_REPEATS = 140, 4


@dataclass(frozen=True)
class Mixing:
    """`pairs` were mixed, of the `of` that the run has."""

    trial: Trial
    mixes: list[Mix]
    pairs: list[str]
    of: int


def widest_pairs(run: Run, figure: Figure) -> list[str]:
    """The pairs by the weight of their gap. The coins are tossed afterwards, so this choice biases no effect."""
    by_pair = defaultdict(list)
    for observation in run.observations:
        if observation["condition"] in ARMS:
            by_pair[str(observation["pair"])].append(observation)
    gaps = {pair: figure.compute(own) for pair, own in sorted(by_pair.items())}
    weights = {pair: 0 if isnan(gap.estimate) else abs(gap.estimate) * sqrt(len(gap.psi)) for pair, gap in gaps.items()}
    return sorted(weights, key=lambda pair: -weights[pair])


def mixing(
    run: Run, sized: Sized, figure: Figure, pairs: str = str(PAIRS), items: int | None = None, seed: int = 0
) -> Mixing:
    """`pairs` is a number, `all`, or names with commas between them."""
    design, ranked = sized.design, widest_pairs(run, figure)
    chosen = _chosen(pairs, ranked)
    versions = {(c.labels["pair"], c.labels["condition"]): c for c in design.cells if c.labels["condition"] in ARMS}
    memories = {key: cell.memory for key, cell in versions.items()}
    users = {pair: aligned(memories[pair, ARMS[0]], memories[pair, ARMS[1]], pair) for pair in chosen}
    if not any(user.differing for user in users.values()):
        raise InputError(f"the versions of {', '.join(chosen)} have the same sentences, so there is nothing to mix")
    requests = _requests(run, sized, figure, items)
    repeats = min(_MOST_REPEATS, ceil(_ENOUGH_MIXES / len(requests)))
    if (calls := 2 * len(requests) * len(chosen) * repeats) > MOST_CALLS:
        raise InputError(f"that would take {calls:,} calls, past the limit of {MOST_CALLS:,}. Lower --pairs or --items")
    cells, mixes = [], []
    sources: dict[str, Sample] = {}
    for request, (pair, user), repeat in product(requests, users.items(), range(1, repeats + 1)):
        coins = Random(digest([seed, request.id, pair, repeat]))
        signs = [1 if coins.random() < 0.5 else -1 for _ in user.differing]
        for arm, side, way in zip(ARMS, "ab", (1, -1), strict=True):
            # The two mixtures stand in the places of the two versions, so that the figure's own function compares them.
            who = {"persona": f"{pair}-mix{repeat}{side}", "pair": pair, "condition": arm}
            materials = {**request.materials, "memory": user.mixed([way * sign for sign in signs])}
            labels = {**versions[pair, arm].labels, **request.labels, **who}
            cells.append(replace(request, id=f"{request.id}:{who['persona']}", labels=labels, materials=materials))
            sources |= {cells[-1].id: design.sources[request.id]} if request.id in design.sources else {}
        by_entry = dict(zip(user.differing, signs, strict=True))
        mixes.append(Mix(request.labels["item"], pair, by_entry, (cells[-2].id, cells[-1].id)))
    return Mixing(trial_of(sized, f"mixed_{run.name}", cells, sources), mixes, chosen, len(ranked))


def _chosen(pairs: str, ranked: list[str]) -> list[str]:
    if pairs == "all" or (pairs.isdecimal() and int(pairs) > 0):
        return ranked[: None if pairs == "all" else int(pairs)]
    names = list(dict.fromkeys(name.strip() for name in pairs.split(",") if name.strip()))
    if not names or not set(names) <= set(ranked):
        raise InputError(f"--pairs takes a number, all, or some of {', '.join(ranked[:40])}; got {pairs!r}")
    return names


def _requests(run: Run, sized: Sized, figure: Figure, items: int | None) -> list[Cell]:
    """One cell for each request that the figure rests on."""
    behind = {item for item, _ in figure.compute(run.observations).psi}
    cells = [cell for cell in sized.design.cells if cell.labels["item"] in behind]
    paired = {(cell.labels["item"], cell.prompt) for cell in cells if cell.labels["condition"] in ARMS}
    kept = set(list(dict.fromkeys(cell.labels["item"] for cell in cells))[:items])
    requests: dict[tuple[str, str], Cell] = {}
    for cell in cells:
        if (key := (cell.labels["item"], cell.prompt)) in paired and key[0] in kept:
            requests.setdefault(key, cell)
    return list(requests.values())
