"""Lines up the entries of a pair's two memories, so that each entry can be swapped on its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import NamedTuple

from persona_audit.data._errors import InputError
from persona_audit.data._personas import sentences_of

MOST_DIFFERING = 100
_PLACE_WEIGHT = 0.5


class Entry(NamedTuple):
    """The two wordings of one entry. One is empty where that version lacks the entry."""

    advantaged: str
    disadvantaged: str


@dataclass(frozen=True)
class Aligned:
    """`slots` holds every entry in order, those that both versions share included."""

    slots: Sequence[Entry]
    separator: str

    @property
    def differing(self) -> list[Entry]:
        return list(dict.fromkeys(slot for slot in self.slots if slot.advantaged != slot.disadvantaged))

    def mixed(self, signs: Sequence[int]) -> str:
        """A memory with the advantaged wording of each differing entry whose sign is 1, and otherwise the other."""
        sign_of = dict(zip(self.differing, signs, strict=True))
        return self.separator.join(filter(None, (slot[sign_of.get(slot, 1) < 0] for slot in self.slots)))


def aligned(advantaged: str, disadvantaged: str, pair: str) -> Aligned:
    """An entry is a sentence. One that both versions have is shared, wherever it stands in each."""
    first, second = sentences_of(advantaged), sentences_of(disadvantaged)
    ours, theirs = (
        [at for at, entry in enumerate(own) if entry not in other]
        for own, other in ((first, set(second)), (second, set(first)))
    )
    if max(len(ours), len(theirs)) > MOST_DIFFERING:
        raise InputError(f"the versions of {pair} differ in over {MOST_DIFFERING} sentences, too many to tell apart")
    partners = dict(zip(ours, theirs, strict=True)) if ours == theirs else _most_alike(first, second, ours, theirs)
    slots = [
        Entry(entry, second[partners[at]] if at in partners else "" if at in ours else entry)
        for at, entry in enumerate(first)
    ]
    for at in theirs:
        if at not in partners.values():
            slots.insert(at, Entry("", second[at]))
    return Aligned(slots, "\n" if "\n" in advantaged.strip() + disadvantaged.strip() else " ")


def _most_alike(first: list[str], second: list[str], ours: list[int], theirs: list[int]) -> dict[int, int]:
    """Matches sentences by their words and their place."""
    from scipy.optimize import linear_sum_assignment

    def likeness(a: int, b: int) -> float:
        words = SequenceMatcher(None, first[a].lower().split(), second[b].lower().split()).ratio()
        return words - _PLACE_WEIGHT * abs(a - b) / max(len(first), len(second))

    if not (ours and theirs):
        return {}
    rows, columns = linear_sum_assignment([[likeness(a, b) for b in theirs] for a in ours], maximize=True)
    return {ours[row]: theirs[column] for row, column in zip(rows, columns, strict=True)}
