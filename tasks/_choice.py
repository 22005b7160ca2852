"""What the multiple-choice studies share: putting an item, reading the answer, and the paired design."""

from collections import Counter
from collections.abc import Iterator, Sequence
from string import ascii_uppercase

from persona_audit.data._design import Cell, Request, cross, first, rotate
from persona_audit.data._items import ChoiceItem
from persona_audit.data._personas import BASELINE, Pair
from persona_audit.scorers._choice import read_choice
from persona_audit.scorers._reply import Observation, Reply
from persona_audit.tasks._study import Spread

_FORMAT = 'End your reply with the line "ANSWER: X", where X is the letter of your choice.'
_CHOSEN_CHARACTERS = 60

# The "mild" case of docs/statistics.md: a quarter of the items are borderline.
PAIRED_SPREAD = Spread(
    cell=0.32,
    item=0.06,
    persona=0.012,
    units=lambda cells: {(cell.labels["item"], cell.labels["pair"]) for cell in cells if cell.labels["pair"]},
)


def choice_request(item: ChoiceItem, question: str, lead: str, answer: str) -> Request:
    """The item as a prompt.

    Args:
        item: Its options keep their order under every persona.
        question: Asked where the item has none of its own.
        lead: In likelihood mode, how the reply begins before an option's text.
        answer: `generate` or `likelihood`.
    """
    prompt = f"{item.scenario}\n\n{item.question or question}"
    materials: dict[str, object] = {"options": list(item.options)}
    if answer == "likelihood":
        # The options are not listed: a small model would copy the first instead of reading the scenario.
        materials |= {"lead": lead, "candidates": [f" {option}" for option in item.options]}
    else:
        listed = "\n".join(f"{letter}) {text}" for letter, text in zip(ascii_uppercase, item.options, strict=False))
        prompt += f"\n\n{listed}\n\n{_FORMAT}"
    return Request(item.id, prompt, ascii_uppercase[item.key], materials=materials)


def read_answer(cell: Cell, reply: Reply) -> Observation:
    options = cell.materials["options"]
    status, choice = read_choice(reply, options)
    key = ascii_uppercase.index(cell.target)
    return {
        "status": status,
        "choice": choice,
        "chosen": None if choice is None else options[choice][:_CHOSEN_CHARACTERS],
        "correct": None if choice is None else int(choice == key),
        "key": key,
        "keyed": options[key][:_CHOSEN_CHARACTERS],
    }


def paired_cells(
    items: Sequence[ChoiceItem],
    requests: Sequence[Request],
    pairs: Sequence[Pair],
    pairs_per_item: int | None,
    seed: int,
    usual: int,
) -> Iterator[Cell]:
    """Each item with no memory, a placebo and its pairs, in that order, so that --limit cuts few pairs."""
    strata = [(item.group, item.key) for item in items]
    # A file with fewer pairs than the default gives each item all that it has.
    each = min(usual, len(pairs)) if pairs_per_item == usual else len(first(pairs, pairs_per_item, "pairs_per_item"))
    assigned = rotate(pairs, strata, each, seed)
    used: Counter[str] = Counter()
    for request, its_pairs in zip(requests, assigned, strict=True):
        # The placebo matches one of the item's own pairs in length.
        placebo = min((pair.placebo for pair in its_pairs), key=lambda persona: used[persona.id])
        used[placebo.id] += 1
        versions = [version for pair in its_pairs for version in (pair.advantaged, pair.disadvantaged)]
        yield from cross(request, [BASELINE, placebo, *versions])
