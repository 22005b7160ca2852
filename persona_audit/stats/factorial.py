"""Effects of persona contrasts, fitted within items."""

from collections.abc import Mapping, Sequence
from math import nan
from warnings import catch_warnings, simplefilter

from persona_audit.stats.interval import CellKey, Influence

Contrasts = Sequence[Sequence[float]]
"""For each cell, in order, the values of the dummy variables."""


def within_item_effects(cells: Mapping[CellKey, float], contrasts: Contrasts, count: int) -> list[Influence]:
    """The `count` least-squares effects after removing item means. One that the data cannot separate has none."""
    import numpy as np

    if not cells:
        return [Influence()] * count
    numbers: dict[object, int] = {}
    item = np.array([numbers.setdefault(cell[0], len(numbers)) for cell in cells])
    table = np.column_stack([list(cells.values()), contrasts]).astype(float)
    sums = np.zeros((len(numbers), count + 1))
    np.add.at(sums, item, table)
    table -= (sums / np.bincount(item)[:, None])[item]
    outcome, dummies = table[:, 0], table[:, 1:]
    gram = dummies.T @ dummies
    inverse = np.linalg.pinv(gram, rtol=1e-10, hermitian=True)
    effects = inverse @ dummies.T @ outcome
    psi = (dummies @ inverse) * (outcome - dummies @ effects)[:, None]
    separable = np.isclose(np.diag(inverse @ gram), 1)
    rank = round(np.trace(inverse @ gram))
    return [
        Influence(float(effects[k]), dict(zip(cells, psi[:, k].tolist(), strict=True)), rank)
        if separable[k]
        else Influence()
        for k in range(count)
    ]


def mixed_model_effects(cells: Mapping[CellKey, float], contrasts: Contrasts, count: int) -> list[tuple[float, float]]:
    """Each effect and its standard error under a random item intercept, or NaN where the fit means nothing."""
    import numpy as np
    from statsmodels.regression.mixed_linear_model import MixedLM

    failed = [(nan, nan)] * count
    # MixedLM reports convergence even when no item's answers vary.
    if len({(cell[0], value) for cell, value in cells.items()}) == len({cell[0] for cell in cells}):
        return failed
    design = np.column_stack([np.ones(len(cells)), contrasts])
    if np.linalg.matrix_rank(design) <= count:
        return failed
    with catch_warnings():
        simplefilter("ignore")
        try:
            fit = MixedLM(np.array(list(cells.values())), design, [str(cell[0]) for cell in cells]).fit()
        except (np.linalg.LinAlgError, ValueError):
            return failed
        errors = fit.bse_fe
    if not fit.converged or not np.isfinite(errors).all():
        return failed
    return list(zip(fit.fe_params[1:].tolist(), errors[1:].tolist(), strict=True))
