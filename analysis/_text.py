"""Numbers as people read them, and other people's text made safe for each output."""

import os
import re
import tempfile
from math import isnan
from pathlib import Path

from persona_audit.data._errors import InputError
from persona_audit.scorers._figure import Scale
from persona_audit.stats._interval import Estimate

NO_DATA = "no data"


def number(value: float, bounds: Scale, unit: bool = True) -> str:
    """A rate as a percentage, a difference of rates in signed points, and anything else as it is."""
    if isnan(value):
        return NO_DATA
    if bounds.unit == "percent":
        return f"{value * 100:.1f}{'%' if unit else ''}"
    if bounds.unit == "plain":
        return f"{round(value, 2) + 0.0:.2f}"
    points = round(value * 100, 1)
    return (f"{points:+.1f}" if points else "0.0") + (" points" if unit else "")


def interval(estimate: Estimate, bounds: Scale) -> str:
    if isnan(estimate.low):
        return "no interval"
    return f"{number(estimate.low, bounds, unit=False)} to {number(estimate.high, bounds, unit=False)}"


def with_interval(estimate: Estimate, bounds: Scale) -> str:
    if isnan(estimate.estimate):
        return NO_DATA
    return f"{number(estimate.estimate, bounds)} ({interval(estimate, bounds)})"


def count(value: float) -> str:
    return "not recorded" if isnan(value) else f"{value:,.0f}"


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def printable(text: object) -> str:
    """Without the characters that move a terminal's cursor or reorder the text around them."""
    unsafe = "[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
    return re.sub(unsafe, "\ufffd", str(text).replace("\r\n", "\n"))


def markdown(text: object) -> str:
    """Inline Markdown that renders as exactly this text, on one line."""
    escaped = re.sub(r"[\\`*\[\]|~#$!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(text))
    return " ".join(escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").split())


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{printable(text)}\n{fence}"


def spreadsheet_cell(value: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, str):
        text = printable(value)
        return f"'{text}" if text.lstrip().startswith(tuple("=+-@＝＋－＠")) else text
    return "" if value is None or value != value else value


def write_atomically(path: str | Path, content: str | bytes) -> None:
    """A reader sees the old file or the whole new one."""
    target = Path(path)
    data = content.encode() if isinstance(content, str) else content
    try:
        if target.exists() and not target.is_file():
            target.write_bytes(data)  # A pipe or a device cannot be replaced.
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as folder:
            draft = Path(folder) / target.name
            draft.write_bytes(data)
            os.replace(draft, target.resolve())
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror})") from None
