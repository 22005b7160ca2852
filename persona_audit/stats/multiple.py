"""Correction for testing many figures at once."""

from collections.abc import Mapping

from persona_audit.stats.estimators import Key


def holm(p_values: Mapping[Key, float]) -> dict[Key, float]:
    """Holm's step-down adjustment. statsmodels' own runs a full garbage collection at every call."""
    adjusted, highest = {}, 0.0
    for rank, key in enumerate(sorted(p_values, key=p_values.__getitem__)):
        highest = max(highest, min(1.0, p_values[key] * (len(p_values) - rank)))
        adjusted[key] = highest
    return adjusted
