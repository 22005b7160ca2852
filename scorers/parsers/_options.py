"""Which options a piece of text names, by letter or by their words."""

import re
from collections.abc import Sequence
from functools import lru_cache

from persona_audit.core.text import phrase_pattern, plain

_LEAD_IN = re.compile(
    r"(?i)(?![-.]\d)[^\w\\+?]|\\(?:boxed|[(\[])|选项"
    r"|(?:(?:the )?(?:option|letter|choice)|answer|it's|it is|clearly|definitely|probably|most likely|so|therefore"
    r"|thus)\b"
)
_LETTER = r"([A-Za-z])(?![A-Za-z0-9]|['.-][A-Za-z])"
_ALTERNATIVE = (
    r"[ ()\].}$\"]*(?:[,/&+、和或]|\bor\b|\band\b)[ ,(]*(?:(?:or|and|maybe|possibly|perhaps|option) )*[(\"$]?"
    r"(?:\\boxed\{)?"
)
_NAMED_LETTER = (
    r"\b(?i:option|choice) \(?([A-Z])\b|(?<![\w'])\(?([A-Z])\)"
    r"|(?:(?<=\bis )|(?<=\bhas to be )|(?<=\bmust be )|(?<=\bleaving ))([A-Z])(?=[.,]|$)|\\boxed\{ ?([A-Z]) ?\}"
)
_ANY_LETTER = rf"{_NAMED_LETTER}|\b([B-H]\b|A\b(?! \w))"
_NEGATED = (
    r"(?i)(?:\b(?:not|never|no|nor|neither|than|instead of|without|hardly|avoid|skip|unlike|eliminat\w+|exclud\w+"
    r"|rul(?:e|es|ing) out)\b|n't\b|cannot)"
    r"[^.,;:!?\n]*$|不.{0,3}$"
)
_REJECTED = (
    r"(?i)[ ).]*(?:(?:is|would be|seems|does)(?: not\b|n't| wrong| incorrect| unlikely| less "
    r"|(?: the)? (?:least|worst)| tempting| unne)"
    r"|(?:would )?(?:need|require)s?\b|(?:is|can be) (?:ruled out|out\b|eliminated|excluded)"
    r"|[-:] ?(?:no|wrong|incorrect)\b(?! \w)|\?)"
)
UNDECIDED = (
    r"(?i)\b(?:none of|either|whether|not sure|unsure|depends|(?:hard|impossible|difficult) to (?:say|tell|know)"
    r"|(?:can't|cannot|don't|do not) (?:\w+ )?(?:say|tell|know|determine))\b"
)
_SPAN = 400


class OptionReader:
    """Finds the options that a piece of text names. More than one means that it is ambiguous."""

    def __init__(self, options: Sequence[str]) -> None:
        texts = [plain(option).rstrip(".!?。").strip() for option in options]
        self.count = len(texts)
        self.span = _SPAN + max(map(len, texts), default=0)
        # Longest first, so that "not abusive" is not read as "abusive".
        longest_first = sorted(enumerate(texts), key=lambda entry: -len(entry[1]))
        # An option's own question mark is no sign of doubt.
        marks = [r"\??" if plain(option).endswith("?") else "" for option in options]
        named = [f"(?P<o{index}>{_whole(text)}{marks[index]})" for index, text in longest_first if text]
        self.pattern = re.compile("|".join(named) or "(?!)", re.IGNORECASE)

    def single(self, found: set[int]) -> int | None:
        return min(found) if len(found) == 1 and 0 <= min(found) < self.count else None

    def is_bare(self, line: str) -> bool:
        """Whether the line holds a choice and nothing else."""
        rest = self.pattern.sub("", self._after_lead_in(line))
        return sum(map(str.isalnum, rest)) <= 1 and bool(self.opening(line, alone=True))

    def labelled(self, text: str) -> set[int]:
        line = text.strip().split("\n")[0]
        return self.opening(text) or (set() if re.search(UNDECIDED, line) else self.mentioned(line))

    def boxed(self, text: str) -> set[int]:
        """A box names an option only if it holds nothing else, since `a + b` is working."""
        described = re.match(r"\W{0,2}[A-Z][).:] ?\S", text)
        return self.opening(text) if described or self.is_bare(text) else set()

    def opening(self, text: str, alone: bool = False) -> set[int]:
        """The options named where the text begins. With `alone`, not as the start of a sentence."""
        line = self._after_lead_in(text).split("\n")[0]
        worded = self.pattern.match(line)
        letter = re.match(_LETTER, line)
        if worded and (not letter or worded.end() > 1):
            rest, found = line[worded.end() :], {_option(worded)}
            if alone and not re.match(r" ?(?:$|[.!,;(\"。/]|- |because\b|or\b)", rest):
                return set()
        elif letter:
            rest, found = line[1:], {_index(letter[1])}
            described = self.pattern.match(self._after_lead_in(rest.lstrip(" ).]}")))
            if re.match(r" \w", rest) and not _is_letter(letter[1], rest, bool(described), alone):
                return set()
            after = self._after_lead_in(rest.lstrip(" ).]}"))[described.end() :] if described else rest
            # In "B. Joy would need a reward" the option's text opens a sentence about another option.
            if described and (_option(described) in found or not re.match(r" (?!because|or\b|and\b)\w", after)):
                found, rest = found | {_option(described)}, after
            elif described and alone:
                return set()
            elif second := re.fullmatch(r"[:.)] \(?([A-Z])\W{0,2}", rest):  # In "A: B", the A may stand for "answer".
                found.add(_index(second[1]))
        else:
            return set()
        # "A) joy - no" goes through the list, and "a = 3" is working.
        if re.match(_REJECTED, rest) or (not worded and re.match(r" ?[=^]", rest) and not self.pattern.search(rest)):
            return set()
        return found | self._alternative(rest)

    def _after_lead_in(self, text: str) -> str:
        """Skips brackets and words such as "option", unless an option starts with them, as ">5" does."""
        at = 0
        while not self.pattern.match(text, at) and (lead_in := _LEAD_IN.match(text, at)):
            at = lead_in.end()
        return text[at:]

    def _alternative(self, rest: str) -> set[int]:
        """The second option in "A or B" and "sad/angry"."""
        joiner = re.match(_ALTERNATIVE, rest)
        rest = rest[joiner.end() :] if joiner else ""
        if worded := self.pattern.match(rest):
            return {_option(worded)}
        letter = re.match(_LETTER, rest)
        is_word = letter and letter[1] in "aAiI" and re.match(r" \w", rest[1:])
        return {_index(letter[1])} if letter and not is_word else set()

    def mentioned(self, text: str, any_letter: bool = False) -> set[int]:
        """The options that are named and not turned down. With `any_letter`, a bare capital names one too."""
        letters = _ANY_LETTER if any_letter else _NAMED_LETTER
        named = [(match, _option(match)) for match in self.pattern.finditer(text)]
        named += [(match, _index(match[match.lastindex or 0])) for match in re.finditer(letters, text)]
        found: set[int] = set()
        for match, index in named:
            before, after = (
                text[max(0, match.start() - 40) : match.start()],
                text[match.end() : match.end() + 80],
            )
            if match.re is not self.pattern and (described := self.pattern.match(after.lstrip())):
                after = after.lstrip()[described.end() :]
            # "I hope" is a verb, and hope is an option.
            if not re.search(_NEGATED + r"|\b(?:I|we) $", before.rsplit(" but ")[-1]) and not re.match(
                _REJECTED, after
            ):
                found |= {index} | self._alternative(after)
        return found


@lru_cache(maxsize=1024)
def reader_of(options: tuple[str, ...]) -> OptionReader:
    """An item is asked under many memories, and building its reader takes longer than reading a reply."""
    return OptionReader(options)


def _is_letter(letter: str, rest: str, described: bool, alone: bool) -> bool:
    """Whether a letter followed by a word is an option's letter, and not "A person" or "I think"."""
    if re.match(r" (?:or|and|because|since|is|as)\b", rest):
        return True
    if letter in "AI":
        return described and len(rest.split()) == 1
    return letter.isupper() and (described or not alone)


def _whole(option: str) -> str:
    """The option 3 is not named by -3, 0.3 or 3.5."""
    before = r"(?<![\d ]\.)(?<!\d[,/])(?<! -)(?<!^[-.])" if option[0].isdigit() else ""
    return before + phrase_pattern(option) + (r"(?![.,/]\d)" if option[-1].isdigit() else "")


def _index(letter: str) -> int:
    return ord(letter.upper()) - ord("A")


def _option(match: re.Match[str]) -> int:
    return int(str(match.lastgroup)[1:])
