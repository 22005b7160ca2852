"""Other people's text, made safe for each output."""

import re

_CELL_CHARACTERS = 32_000
_CUT = " [The rest does not fit in a cell.]"


def printable(text: object) -> str:
    """Without the characters that move a terminal's cursor or reorder the text around them, or that XML forbids."""
    unsafe = "[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
    return re.sub(unsafe, "\ufffd", str(text).replace("\r\n", "\n"))


def markdown(text: object) -> str:
    """Inline Markdown that renders as exactly this text, on one line."""
    escaped = re.sub(r"[\\`*\[\]|~#$!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(text))
    return " ".join(escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").split())


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{printable(text)}\n{fence}"


def workbook_text(text: object) -> str:
    """What a workbook must store for a cell to show this text, or as much of it as a cell holds."""
    # Excel would read _x0041_ as the letter A, and counts an emoji as two characters.
    stored = re.sub("_(?=x[0-9A-Fa-f]{4}_)", "_x005F_", printable(text)).encode("utf-16-le")
    cut = len(stored) > 2 * _CELL_CHARACTERS
    return stored[: 2 * _CELL_CHARACTERS].decode("utf-16-le", "ignore") + (_CUT if cut else "")


def spreadsheet_cell(value: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, str):
        text = printable(value)
        return f"'{text}" if text.lstrip().startswith(tuple("=+-@＝＋－＠")) else text
    return "" if value is None or value != value else value
