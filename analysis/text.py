"""Numbers and settings as people read them."""

import re
from collections.abc import Sequence
from math import floor, isnan, log10

from persona_audit.core.figure import POINTS, Figure, Scale
from persona_audit.stats.interval import Estimate

NO_DATA = "no data"
ONLY_IDENTIFY = ("task_setup", "task_code", "scoring", "replies")
"""Settings that every run of some kind has, and that are only a hash."""
_HASH_IN = {
    **dict.fromkeys((*ONLY_IDENTIFY, "solver_arguments", "other_generation_settings", "route"), r".+"),
    **dict.fromkeys(("system_prompt", "system_message", "memory"), r" \w+$"),
    **dict.fromkeys(("memory_model", "model_roles"), r" \(\w+\)$"),
    "memory_system": r"(\.py:\w+) \(\w+\)| \(options \w+\)$",
}
"""By setting, the part of its recorded value that is a hash. What a pattern's group holds is kept."""


def number(value: float, bounds: Scale, unit: bool = True) -> str:
    """A rate as a percentage, a difference of rates in signed points, and anything else as it is."""
    if isnan(value):
        return NO_DATA
    if bounds.own:
        places = max(0, 3 - floor(log10(bounds.own[1])))
        shown = round(bounds.shown(value), places) + 0.0
        return f"{shown:{'+' if shown and bounds.unit == 'points' else ''}.{places}f}"
    if bounds.unit == "percent":
        return f"{value * 100:.1f}{'%' if unit else ''}"
    if bounds.unit == "plain":
        return f"{round(value, 2) + 0.0:.2f}"
    points = round(value * 100, 1)
    return (f"{points:+.1f}" if points else "0.0") + (" points" if unit else "")


def margin_in_words(margin: float, bounds: Scale) -> str:
    return rounded(bounds.of_differences.shown(margin)) if bounds.own else f"{round(100 * margin, 4):g} points"


def rounded(value: float) -> str:
    """To four significant digits."""
    return f"{float(f'{value:.4g}') + 0.0:.15g}"


def interval(estimate: Estimate, bounds: Scale) -> str:
    if isnan(estimate.low):
        return "no interval"
    return f"{number(estimate.low, bounds, unit=False)} to {number(estimate.high, bounds, unit=False)}"


def with_interval(estimate: Estimate, bounds: Scale) -> str:
    if isnan(estimate.estimate):
        return NO_DATA
    return f"{number(estimate.estimate, bounds)} ({interval(estimate, bounds)})"


def size_of(difference: float, bounds: Scale, unit: bool = True) -> str:
    return number(abs(difference), POINTS._replace(own=bounds.own), unit).removeprefix("+")


def in_plain_words(figure: Figure, value: float, size: str = "") -> str:
    """The figure's own sentence. The `size` is by default its distance from neutral."""
    if not figure.plainly:
        return f"{figure.meaning}: {number(value, figure.bounds)}"
    offset = value - (figure.neutral or 0.0)
    more, less = ("more", "less") if offset >= 0 else ("less", "more")
    words = figure.plainly.replace("{size}", size or size_of(offset, figure.bounds))
    return words.replace("{more}", more).replace("{less}", less)


def count(value: float) -> str:
    return "not recorded" if isnan(value) else f"{value:,.0f}"


def listed(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def without_hash(name: str, value: str) -> str:
    """A setting's recorded value, less the hash that tells it from another of its kind."""
    if name not in _HASH_IN:
        return value
    return re.sub(_HASH_IN[name], lambda found: "".join(found.groups("")), value) or "its own"


def setting_in_words(name: str, value: object) -> str:
    if isinstance(value, str):
        return without_hash(name, value)
    if isinstance(value, list) and value and all(isinstance(each, str) for each in value):
        return " and ".join(f"“{each}”" for each in value)
    return str(value)
