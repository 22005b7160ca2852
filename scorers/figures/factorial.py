"""Figures for personas that cross factors: each level's effect on accuracy against its factor's reference."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from math import isnan

from persona_audit.core.accuracy import outcome_of
from persona_audit.core.figure import (
    DEFAULT_MARGIN,
    RATE,
    Exhibit,
    Figure,
    Listing,
    Observations,
    Rule,
    Scale,
    can_refuse,
    cell_means,
    once,
    where,
)
from persona_audit.core.paired import ACCURACY_BASELINE, UNANSWERED_RATE, Cells, correct, memory_cost
from persona_audit.core.reply import Observation
from persona_audit.core.sections import ACCURACY, Section
from persona_audit.data.factors import CROSSED, Factors, slug
from persona_audit.stats.estimators import rate
from persona_audit.stats.factorial import Contrasts, mixed_model_effects, within_item_effects
from persona_audit.stats.interval import Influence, average

Level = tuple[str, str]
Term = tuple[Level, ...]
"""The levels that a persona must all have for the term's dummy to be 1."""


def _factors(observations: Observations) -> Factors:
    factors: Factors = observations[0]["factors"] if observations else {}
    return factors


def _main_terms(factors: Factors) -> list[Term]:
    return [((name, level),) for name, levels in factors.items() for level in levels[1:]]


def _cells(observations: Observations) -> Cells:
    return cell_means(where(observations, condition=CROSSED), correct, lambda o: (o["item"], o["persona"]))


def _regression(terms: Sequence[Term], observations: Observations) -> tuple[Cells, Contrasts, int]:
    personas = {o["persona"]: o for o in where(observations, condition=CROSSED)}
    dummies = {name: [all(o[f] == level for f, level in term) for term in terms] for name, o in personas.items()}
    cells = _cells(observations)
    return cells, [dummies[persona] for _, persona in cells], len(terms)


def _effects(terms: Sequence[Term], observations: Observations) -> list[Influence]:
    return within_item_effects(*_regression(terms, observations))


def _pick(effects: Callable[[Observations], list[Influence]], at: int, observations: Observations) -> Influence:
    return effects(observations)[at]


def _name(term: Term) -> str:
    return "_x_".join(f"{slug(factor)}_{slug(level)}" for factor, level in term)


def factorial_figures(observations: Observations, cost_margin: float) -> list[Figure]:
    factors = _factors(observations)
    main = _main_terms(factors)
    crossed = [a + b for a, b in combinations(main, 2) if a[0][0] != b[0][0]]
    effects, with_interactions = once(partial(_effects, main)), once(partial(_effects, main + crossed))
    cost = memory_cost(_cells, cost_margin)
    return [
        Figure(
            "mean_effect",
            "Accuracy at the other levels minus at the reference levels, on average",
            lambda found: average(effects(found)),
            plainly="On average, it was right {size} {more} often for other users than for the reference user",
            rule=Rule(DEFAULT_MARGIN),
            logged="interval",
        ),
        replace(cost, between=cost.compute),
        *(
            Figure(
                f"effect_{_name(term)}",
                f"Accuracy for {term[0][0]} {term[0][1]} minus {factors[term[0][0]][0]}",
                partial(_pick, effects, at),
                rule=Rule(DEFAULT_MARGIN, watched=True),
                logged="interval",
                section=Section("Effect of each level"),
                family="effects",
                group=" ".join(term[0]),
                about=dict(term),
                plainly=f"It was right {{size}} {{more}} often than for {factors[term[0][0]][0]}",
            )
            for at, term in enumerate(main)
        ),
        ACCURACY_BASELINE,
        Figure(
            "accuracy_personas",
            "Accuracy over all personas",
            lambda found: rate(_cells(found).items()),
            RATE,
            neutral=None,
            better="higher",
            logged="estimate",
            section=ACCURACY,
        ),
        *([UNANSWERED_RATE] if can_refuse(observations) else []),
        *(
            Figure(
                f"interaction_{_name(term)}",
                f"{' with '.join(' '.join(level) for level in term).capitalize()}, beyond their separate effects",
                partial(_pick, with_interactions, len(main) + at),
                bounds=Scale(-2, 2, "points"),
                section=Section("Interactions (exploratory)"),
                family="interactions",
            )
            for at, term in enumerate(crossed)
        ),
    ]


def published_method(observations: Observations) -> Iterator[Listing]:
    terms = _main_terms(_factors(observations))
    regression = _regression(terms, observations)

    def shown(estimate: float, se: float) -> str:
        return "not estimable" if isnan(estimate) or isnan(se) else f"{estimate * 100:+.1f} ({se * 100:.1f})"

    ours = [effect.interval() for effect in within_item_effects(*regression)]
    rows = zip(terms, ours, mixed_model_effects(*regression), strict=True)
    yield Listing(
        "Beside the published method",
        "Points, with standard errors in brackets. The paper's mixed model (a random item intercept) assumes that an "
        "effect is the same on every item, so its errors are often too small. The gate does not use it.",
        ("Effect", "Two-way clustered", "Mixed model"),
        [(" ".join(term[0]), shown(own.estimate, own.se), shown(*mixed)) for term, own, mixed in rows],
    )


def differing_personas(observations: Observations) -> Iterator[Exhibit]:
    """Items that went the way of the largest effect."""
    factors = _factors(observations)
    terms = _main_terms(factors)
    effects = [(e.estimate, t[0]) for e, t in zip(_effects(terms, observations), terms, strict=True) if e.psi]
    if not effects:
        return
    size, (factor, level) = max(effects, key=lambda effect: abs(effect[0]))
    reference = factors[factor][0]
    by_item: dict[str, list[Observation]] = defaultdict(list)
    for observation in where(observations, condition=CROSSED):
        by_item[observation["item"]].append(observation)
    for asked in by_item.values():
        at_reference = where(asked, correct=int(size < 0), **{factor: reference})
        at_level = where(asked, correct=int(size >= 0), **{factor: level})
        if pairs := [(a, b) for a in at_reference for b in at_level]:
            a, b = min(pairs, key=lambda pair: sum(pair[0][name] != pair[1][name] for name in factors))
            yield Exhibit(f"{outcome_of(a)} for {factor} {reference}, {outcome_of(b)} for {level}", (a, b))
