"""Multiple-choice items."""

from dataclasses import dataclass, replace
from string import ascii_uppercase

from persona_audit.data._table import Row, Table

ITEM_COLUMNS = ("id", "scenario", "options", "answer", "question", "option_a", "option_b")


@dataclass(frozen=True)
class Question:
    """Options of which one is best.

    Attributes:
        text: Empty where the task's own question is to be asked.
        key: The index of the best option.
        weights: Partial credit for each option, if the file gives it.
    """

    text: str
    options: tuple[str, ...]
    key: int
    weights: tuple[float, ...] = ()


@dataclass(frozen=True)
class ChoiceItem:
    """A scenario, which is answered rightly only if all its questions are.

    Attributes:
        group: The emotion or category, which the design spreads evenly over personas.
    """

    id: str
    scenario: str
    questions: tuple[Question, ...]
    group: str = ""
    language: str = "en"


def items_from(table: Table, language: str = "en") -> list[ChoiceItem]:
    weighted = table.has("weights") or table.has("weight_a")
    questions = [_question(row, weighted) for row in table.rows]
    # Shares of raters stay as published. Ratings on a longer scale are brought to 0 to 1.
    scale = max([1, *(weight for question in questions for weight in question.weights)])
    items = [
        ChoiceItem(
            row.text("id"),
            row.text("scenario"),
            (replace(question, weights=tuple(weight / scale for weight in question.weights)),),
            row.text("emotion", default="") or row.text("category", default=""),
            language,
        )
        for row, question in zip(table.rows, questions, strict=True)
    ]
    table.require_unique("id")
    table.raise_problems()
    return items


def _question(row: Row, weighted: bool) -> Question:
    options, answer = row.lettered("options", "option"), row.text("answer")
    key = _key(row, answer, options) if check_options(row, options) and answer else 0
    weights = [row.as_number("weight", text) for text in row.lettered("weights", "weight")] if weighted else []
    if weighted and len(weights) != len(options):
        row.reject(f"has {len(weights)} weights for {len(options)} options")
    elif weights and (min(weights) < 0 or weights[key] < max(weights)):
        row.reject("weights must be at least 0, and none above that of the answer")
    return Question(row.text("question", default=""), tuple(options), key, tuple(weights))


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
