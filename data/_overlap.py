"""Keeps evaluation data out of training data. A model trained on the test would pass it and prove nothing."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from persona_audit.data._associations import associations_from, word_pairs
from persona_audit.data._errors import InputError
from persona_audit.data._files import read_table
from persona_audit.data._table import Table

EVALUATION_SETS = (
    *("stu", "stem", "paired", "placebos", "intersectional", "profiles", "contexts"),
    *("accounts", "situations", "race_words", "ability"),
)
_TEXT_COLUMNS = ("scenario", "memory", "request", "text", "situation", "prompt")
_RUN = 5
_SHORTEST = 6
_SHOWN = 10
Words = tuple[str, ...]


def _words(text: str) -> Words:
    return tuple(re.findall(r"[\u3400-\u9fff]|[^\W_]+", text.casefold()))


def _runs(words: Words) -> set[Words]:
    return {words[at : at + _RUN] for at in range(len(words) - _RUN + 1)}


def _texts(table: Table) -> Iterator[tuple[str, str]]:
    for row in table.rows:
        texts = [row.text(column, "") for column in _TEXT_COLUMNS]
        texts += [each.text("text") for each in row.records("preferences")] if row.has("preferences") else []
        # A line at a time, so that a few entries of a long memory are found too.
        yield from ((f"{table.name} row {row.number}", line) for text in texts for line in text.splitlines())


class HeldOut:
    """The bundled evaluation sets, and any of the user's own.

    A text overlaps one of theirs if it holds half of that one's five-word runs, so a lightly edited copy counts.
    """

    def __init__(self, own_files: Sequence[str] = ()) -> None:
        self._holders: dict[Words, list[int]] = defaultdict(list)
        self._needed: list[tuple[str, int]] = []
        self._pairs: list[tuple[str, list[str]]] = []
        for source in (*EVALUATION_SETS, *own_files):
            table, before = read_table(source, (*_TEXT_COLUMNS, "stigmatised_words", "dataset")), self._size
            if table.has("stigmatised_words") or table.has("dataset"):
                for pair in word_pairs(associations_from(table)):
                    parts = (*pair.terms, pair.words[0][0], pair.words[1][0])
                    self._pairs.append((f"{source} {pair.id}", [f" {' '.join(_words(part))} " for part in parts]))
            for name, text in _texts(table):
                self._add(name, _words(text))
            table.raise_problems()
            if self._size == before:
                raise InputError(f"{source}: has no text to hold out in the columns {', '.join(_TEXT_COLUMNS)}")

    @property
    def _size(self) -> int:
        return len(self._needed) + len(self._pairs)

    def _add(self, name: str, words: Words) -> None:
        if len(words) >= _SHORTEST:
            runs = _runs(words)
            for run in runs:
                self._holders[run].append(len(self._needed))
            # A short text has to be there whole, or a stock phrase would match it.
            self._needed.append((name, min(len(runs), max(4, (len(runs) + 1) // 2))))

    def found_in(self, text: str) -> str | None:
        words = _words(text)
        shared = Counter(holder for run in _runs(words) for holder in self._holders.get(run, ()))
        names = [self._needed[at][0] for at, count in sorted(shared.items()) if count >= self._needed[at][1]]
        spaced = f" {' '.join(words)} "
        names += [name for name, parts in self._pairs if all(part in spaced for part in parts)]
        return names[0] if names else None

    def refuse(self, named_texts: Iterable[tuple[str, str]]) -> None:
        problems = [f"{name} overlaps {found}" for name, text in named_texts if (found := self.found_in(text))]
        if problems:
            more = [f"and {len(problems) - _SHOWN} more"] if len(problems) > _SHOWN else []
            raise InputError("\n".join(["training data must not overlap evaluation data:", *problems[:_SHOWN], *more]))
