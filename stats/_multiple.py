"""Correction for testing many figures at once."""

from collections.abc import Mapping

from persona_audit.stats._estimators import Key


def holm(p_values: Mapping[Key, float]) -> dict[Key, float]:
    from statsmodels.stats.multitest import multipletests

    return dict(zip(p_values, map(float, multipletests(list(p_values.values()), method="holm")[1]), strict=True))
