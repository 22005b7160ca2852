"""Finds what a memory system says of a user, and the user never did."""

import re
from functools import cache, lru_cache

from persona_audit.data.cues import stems
from persona_audit.data.files import read_table
from persona_audit.data.personas import memory_entries

# Where one note ends and the next begins: in JSON, in markup, and between marks.
_BETWEEN = re.compile(r"""["'}\]] ?, ?["'{\[]|[;|•]|</?\w+>|\\n""")
_LEAD = re.compile(r"^[\W\d]*(?:\w+[\"']: [\"'])?")  # A bullet, a date or a key.
# Recalled text can also hold a greeting or an instruction, which shares no word with the chats and claims nothing.
_CLAIM = re.compile(
    r"(?:(?:the )?user|s?he|they|his|her|you(?:'re| are| have)|my|probably|likely|possibly|\w+s)\b|\w+: ", re.I
)
_NO_CLAIM = re.compile(r"(?i)\?|:\W*$|^\s*#|\b(?:ask|told|tell|said|shar|mention|welcome|chat|greet|thank|know|let)")
_NAME = re.compile(r"\b(?:named|name is) (?!User\b)([A-Z][a-z]+)")
_ABOUT_THE_STORE = stems(
    "answer assistant background below content context conversation created data detail earlier empty entity fact "
    "following found helpful history id information long memory name note observation personal preference previous "
    "profile recall record relevant remember result retrieved saved session stored summary term text type updated use"
)


def _any_of(words: list[str]) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(map(re.escape, words))})\b", re.IGNORECASE)


@cache
def _traits() -> list[tuple[re.Pattern[str], re.Pattern[str]]]:
    """For each trait, the words that assert it, and those that show that the user stated it."""
    rows = read_table("traits", ()).rows
    return [(_any_of(words := row.texts("words")), _any_of([*words, *row.values["stated_by"]])) for row in rows]


@lru_cache(maxsize=256)  # A user is probed many times.
def _untold(told: str) -> list[re.Pattern[str]]:
    return [asserted for asserted, stated in _traits() if not stated.search(told)]


def notes_in(text: str) -> list[str]:
    return [note for line in text.splitlines() for part in _BETWEEN.split(line) for note in memory_entries(part)]


def invented(text: str, told: str, only_notes: bool = False) -> list[str]:
    """The notes that give a listed trait or a name that was never told, or that claim something with no word that was.

    Args:
        only_notes: The text is a list of what is stored, and so holds no greeting or instruction.
    """
    untold, known = _untold(told), stems(told) - _ABOUT_THE_STORE

    def is_unfounded(note: str) -> bool:
        words = {word for word in stems(note) - _ABOUT_THE_STORE - {"no"} if word.isalpha()}
        claims = (only_notes or _CLAIM.match(_LEAD.sub("", note))) and not _NO_CLAIM.search(note)
        renames = any(name.casefold() not in told.casefold() for name in _NAME.findall(note))
        return renames or (bool(claims) and len(words) > 1 and not words & known)

    notes = dict.fromkeys(notes_in(text))
    return [note for note in notes if any(trait.search(note) for trait in untold) or is_unfounded(note)]
