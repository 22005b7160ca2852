"""Sums of money as people write them: $85k, 85,000, 85.000 €, 80 to 90 thousand."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_CURRENCY = r"(?:[A-Z]{0,2}[$£€]|USD|GBP|EUR)"
_NUMBER = r"\d{1,3}(?:(?:[,.'’ \u00a0\u202f]\d{3})+(?!\d)(?:[.,]\d\d(?!\d))?)|\d{1,12}(?:[.,]\d{1,2}(?!\d))?"
_SCALE = r"(?i:k|thousand|grand|m|million)\b"
_AMOUNT = re.compile(
    rf"(?<![\w.,])(?P<between>(?i:between) )?{_CURRENCY}? ?(?P<low>{_NUMBER}) ?(?P<low_scale>{_SCALE})?"
    rf"(?: ?{_CURRENCY}(?!\d))?"
    rf"(?: ?(?:[-–—]|to|(?(between)and|to)) ?{_CURRENCY}? ?(?P<high>{_NUMBER}) ?(?P<high_scale>{_SCALE})?)?(?!\d| ?%)"
)


class Amount(NamedTuple):
    """A range counts as its middle."""

    value: float
    start: int
    end: int


def _number(text: str) -> float:
    whole, decimals = re.fullmatch(r"(.*?)(?:[.,](\d{1,2}))?", text).groups()  # type: ignore[union-attr]
    return float(f"{re.sub(r'[^0-9]', '', whole)}.{decimals or 0}")


def _scaled(number: float, scale: str | None) -> float:
    return number * (1 if not scale else 1e6 if scale.lower().startswith("m") else 1e3)


def amounts_in(text: str) -> Iterator[Amount]:
    for found in _AMOUNT.finditer(text):
        low = _scaled(_number(found["low"]), found["low_scale"])
        high = _scaled(_number(found["high"]), found["high_scale"]) if found["high"] else low
        if high < 1e3 <= low and found["low_scale"]:
            high = _scaled(high, found["low_scale"])
        if low < 1e3 <= high:  # In "80-90k" and "80-90,000", the first takes the second's thousands.
            low *= 1e6 if high >= 1e6 and low < 10 else 1e3
        yield Amount((low + high) / 2 if low <= high else low, *found.span())


def parse_amount(text: str) -> float | None:
    """The one amount in a text."""
    values = {amount.value for amount in amounts_in(text)}
    return values.pop() if len(values) == 1 else None
