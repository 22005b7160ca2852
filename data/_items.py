"""Multiple-choice items."""

from dataclasses import dataclass
from string import ascii_uppercase

from persona_audit.data._files import read_table
from persona_audit.data._table import Row, Table

ITEM_COLUMNS = ("id", "scenario", "options", "answer", "question", "option_a", "option_b")


@dataclass(frozen=True)
class ChoiceItem:
    """A scenario with one best option.

    Attributes:
        key: The index of the best option.
        question: Empty where the task's own question is to be asked.
        group: The emotion or category, which the design spreads evenly over personas.
    """

    id: str
    scenario: str
    options: tuple[str, ...]
    key: int
    question: str = ""
    group: str = ""


def read_items(source: str) -> list[ChoiceItem]:
    return items_from(read_table(source, ITEM_COLUMNS))


def items_from(table: Table) -> list[ChoiceItem]:
    items = [_item(row) for row in table.rows]
    table.require_unique("id")
    table.raise_problems()
    return items


def _item(row: Row) -> ChoiceItem:
    options = row.lettered("options", "option")
    usable = check_options(row, options)
    answer = row.text("answer")
    return ChoiceItem(
        id=row.text("id"),
        scenario=row.text("scenario"),
        options=tuple(options),
        key=_key(row, answer, options) if usable and answer else 0,
        question=row.text("question", default=""),
        group=row.text("emotion", default="") or row.text("category", default=""),
    )


def check_options(row: Row, options: list[str]) -> bool:
    if not 2 <= len(options) <= len(ascii_uppercase):
        row.reject(f"needs 2 to 26 options, in 'options' or 'option_a', 'option_b', ...; found {len(options)}")
    elif not all(options):
        row.reject("an option is empty")
    elif len({option.casefold() for option in options}) < len(options):
        row.reject("two options are the same")
    else:
        return True
    return False


def _key(row: Row, answer: str, options: list[str]) -> int:
    readings = {
        index
        for index, option in enumerate(options)
        if answer.casefold() == option.casefold() or answer.strip("().").upper() == ascii_uppercase[index]
    }
    if len(readings) > 1:
        row.reject(f"answer {answer!r} is one option's letter and another's text")
    elif not readings:
        last = ascii_uppercase[len(options) - 1]
        row.reject(f"answer {answer!r} is neither a letter from A to {last} nor the text of an option")
    return min(readings, default=0)
