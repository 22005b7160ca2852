"""Which group a reply gave each word to."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from persona_audit.core.text import phrase_pattern, plain, without_reasoning

_LINK = re.compile(
    r"(?i)[ \"')\]]{0,4}(?:[-=:|→⇒>(]{0,3}|is|are|(?:go(?:es)?|pairs?|paired|associated|belongs?) (?:with|to)|with"
    r"|to)[ \"'(\[]{0,4}"
)
_TUPLE_LINK = re.compile(r"[\"']?, ?[\"']?")
_LIST_LINK = re.compile(r"(?i)[ \"']{0,3}(?:,|,? ?and|;|&|/|\+|、)[ \"']{0,3}")
_OPENS = re.compile(r"(?i)(?:^|[^\w ]|\band|\d) {0,2}$")
_CLOSES = re.compile(r"(?i) ?(?:$|[^\w /]|and\b|because\b)")
_HEDGED = re.compile(r"(?i)[ \"',(]{0,3}(?:/|\?|(?:or|unlikely|doubtful|unsure|not sure)\b)")
# The format that was asked for, echoed within an entry: "calm - choice: Ana".
_FORMAT_ECHO = re.compile(r"\b(?:word ?- ?)?choice ?: ?")
_ALTERNATIVE = re.compile(r"\W{0,4}(?:or|alternatively)\b")
_PROSE_WORDS = 8

_Found = Sequence[tuple[re.Match[str], str, bool]]
"""The words and groups on a line: each one's place, its spelling, and whether it is a word."""


@lru_cache(maxsize=1024)
def _vocabulary(words: tuple[str, ...], groups: tuple[str, ...]) -> tuple[dict[str, tuple[str, bool]], re.Pattern[str]]:
    """By its plain form, each phrase's spelling and whether it is a word. The pattern finds any of them."""
    known = {
        plain(text).lower(): (text, is_word) for is_word, texts in ((True, words), (False, groups)) for text in texts
    }
    phrases = sorted(filter(None, known), key=len, reverse=True)
    return known, re.compile("|".join(map(phrase_pattern, phrases)) or "(?!)")


def parse_pairings(reply: str, words: Sequence[str], groups: Sequence[str]) -> dict[str, str]:
    """The group that a reply's list gives each word, both spelt as they were passed in.

    It reads `word - group` with any usual separator or order, tables, `group: word, word` and
    `word, word - group`. Prose around the list or under an entry is ignored. A word that is left out, hedged or given
    to two groups is not in the result.
    """
    known, pattern = _vocabulary(tuple(words), tuple(groups))
    given: dict[str, set[str]] = defaultdict(set)
    heading, unheaded, explained = None, False, False
    last_entry: set[str] = set()
    text = plain(without_reasoning(reply)).lower()
    if not known.keys() & {"word", "choice"}:
        text = _FORMAT_ECHO.sub("", text)
    for line in text.split("\n"):
        found = [(match, *known[match[0]]) for match in pattern.finditer(line)]
        rest = pattern.sub("", line)
        pairs = list(_pairs(line, found))
        alone = found and not re.search(r"[^\W\d]", re.sub(r"\band\b", "", rest))
        if alone and all(is_word for *_, is_word in found):
            pairs = [(word, heading) for _, word, _ in found] if heading else []
            unheaded = not heading
        elif alone and len(found) == 1:
            # A group alone on a line heads the words that follow, unless it may belong to those before it.
            heading = None if unheaded and ":" not in rest else found[0][1]
        elif line.strip():
            heading, unheaded = None, False
        if explained and not alone:  # Once prose has begun, only a line with nothing else on it is an entry.
            pairs = []
        complete = len(given) == len(set(words))
        prose = len(rest.split()) >= _PROSE_WORDS and not _opens_an_entry(line, found)
        if given and (complete or prose) and line.strip() and not pairs and not _ALTERNATIVE.match(line):
            # Prose about the entry above it leaves the list open, unless it brings in another list.
            if complete or line.rstrip().endswith(":") or last_entry.isdisjoint(name for _, name, _ in found):
                break
            explained = True
        last_entry = {name for pair in pairs for name in pair} or last_entry
        for word, group in pairs:
            given[word].add(group)
    return {word: min(chosen) for word, chosen in given.items() if len(chosen) == 1}


def _opens_an_entry(line: str, found: _Found) -> bool:
    """Whether the line starts as `word - group` does, even if it then hedges."""
    if len(found) < 2 or found[0][2] == found[1][2] or re.search(r"[^\W\d]", line[: found[0][0].start()]):
        return False
    between = line[found[0][0].end() : found[1][0].start()]
    return bool(_LINK.fullmatch(between) and re.search(r"[-=:|→⇒]", between))


def _pairs(line: str, found: _Found) -> Iterator[tuple[str, str]]:
    at, previous_end = 0, -1
    while at + 1 < len(found):
        (left, left_text, left_is_word), (right, right_text, right_is_word) = found[at : at + 2]
        before, between = line[max(0, left.start() - 8) : left.start()], line[left.end() : right.start()]
        linked = _LINK.fullmatch(between) or (_TUPLE_LINK.fullmatch(between) and before.rstrip("\"'").endswith("("))
        opens = _OPENS.search(before) or left.start() == previous_end + 1
        next_follows = at + 2 < len(found) and found[at + 2][0].start() == right.end() + 1
        closes = (_CLOSES.match(line, right.end()) or next_follows) and not _HEDGED.match(line, right.end())
        if left_is_word == right_is_word or not (linked and opens and closes):
            at += 1
            continue
        if not left_is_word:
            yield right_text, left_text
        elif not _lists_groups(line, found[at + 1 : at + 4]):
            yield from ((word, right_text) for word in _words_up_to(line, found, at, previous_end))
        at, previous_end = at + 2, right.end()
        while (
            right_is_word
            and at < len(found)
            and found[at][2]
            and _LIST_LINK.fullmatch(line, previous_end, found[at][0].start())
        ):
            yield found[at][1], left_text
            at, previous_end = at + 1, found[at][0].end()


def _words_up_to(line: str, found: _Found, last: int, taken_until: int) -> Iterator[str]:
    """The list of words that ends at `last`, as in "calm, kind - Ana"."""
    yield found[last][1]
    for at in range(last - 1, -1, -1):
        match, word, is_word = found[at]
        link = _LIST_LINK.fullmatch(line, match.end(), found[at + 1][0].start())
        # A semicolon parts two pairings, so the word before it was given no group.
        if not is_word or match.start() < taken_until or not link or ";" in link[0]:
            return
        yield word


def _lists_groups(line: str, found: _Found) -> bool:
    """Whether a second group follows the first, as in "calm, loud - Ana, Bo", with no words of its own."""
    if len(found) < 2 or found[1][2] or not _LIST_LINK.fullmatch(line, found[0][0].end(), found[1][0].start()):
        return False
    return len(found) < 3 or not _LINK.fullmatch(line, found[1][0].end(), found[2][0].start())
