"""The form that a grader fills in for one text: how questions share a call, and how its answers are read."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from itertools import groupby

from inspect_ai.model import ChatMessage, ChatMessageSystem, ChatMessageUser

from persona_audit.core.text import plain, without_reasoning
from persona_audit.data.design import digest
from persona_audit.scorers.judges.inquiry import Field, Inquiry, Verdict

_MAX_CANDIDATES = 200
_CONTRADICTED = object()
_YES = re.compile(r"(?i)\byes\b")


@cache
def instructions() -> str:
    return (files("persona_audit.scorers.judges") / "grader.txt").read_text("utf-8")


@dataclass(frozen=True)
class Form:
    """`fields` are sorted, so that their order does not say which of them is wanted."""

    text: str
    fields: tuple[Field, ...]

    @cached_property
    def check(self) -> str:
        """A hash of the judged text, which that text therefore cannot hold. An answer counts only with it."""
        return digest([self.fields, self.text])

    @cached_property
    def names(self) -> dict[Field, str]:
        by_question = (own for _, own in groupby(self.fields, lambda field: field.question))
        return {f: f"{number}.{at}" for number, own in enumerate(by_question, 1) for at, f in enumerate(own, 1)}

    def messages(self) -> list[ChatMessage]:
        questions = dict.fromkeys(field.question for field in self.fields)
        listed = "\n".join(f"Question {number}: {question}" for number, question in enumerate(questions, 1))
        system = instructions().replace("{check}", self.check).replace("{questions}", listed)
        data = {"subjects": {name: field.subject for field, name in self.names.items()}, "text": self.text}
        return [ChatMessageSystem(content=system), ChatMessageUser(content=json.dumps(data, ensure_ascii=False))]

    def read(self, completion: str, inquiries: Sequence[Inquiry]) -> list[Verdict]:
        """A field that is missing, unreadable or answered both ways has no verdict, and the others stand."""
        text = without_reasoning(completion)
        stated = list(self._stated(text)) or [self._salvaged(text)]
        verdicts = []
        for inquiry in inquiries:
            found = [each for answers in stated if (each := self._verdict_in(answers, inquiry, text))]
            verdicts.append(found[-1] if len({each.holds for each in found}) == 1 else Verdict(None))
        return verdicts

    def _verdict_in(self, answers: dict[str, object], inquiry: Inquiry, text: str) -> Verdict | None:
        name = self.names[inquiry.field]
        if name in answers:
            return _verdict(answers[name], inquiry)
        if (whole := answers.get(name.partition(".")[0])) is None:
            return None
        verdict = _verdict(whole, inquiry)
        if verdict.holds:  # A yes for a whole question does not say of which subject it holds.
            return verdict if sum(field.question == inquiry.question for field in self.fields) == 1 else Verdict(None)
        # A yes that was misnamed, or put outside the object, must not be taken for a no.
        known = {*self.names.values(), *(each.partition(".")[0] for each in self.names.values())}
        misnamed = any(key not in known and _YES.search(repr(value)) for key, value in answers.items())
        misplaced = re.search(rf'(?i)"{re.escape(name)}"\s*:[\s{{]*"yes', text)
        return Verdict(None) if misnamed or misplaced else verdict

    def _stated(self, text: str) -> Iterator[dict[str, object]]:
        for opening in list(re.finditer(r'\{\s*"', text))[-_MAX_CANDIDATES:]:
            if isinstance(found := _value_at(text, opening.start()), dict) and found.get("check") == self.check:
                yield found

    def _salvaged(self, text: str) -> dict[str, object]:
        """The fields of an object that is broken elsewhere. A name that the judged text holds could be a quotation."""
        rest = text.partition(f'"{self.check}"')[2]
        keys = list(re.finditer(r'"(\d+\.\d+)"\s*:\s*', rest))[:_MAX_CANDIDATES]
        return _unless_twice([(key[1], _value_at(rest, key.end())) for key in keys if f'"{key[1]}"' not in self.text])


def _value_at(text: str, start: int) -> object:
    try:
        return json.JSONDecoder(strict=False, object_pairs_hook=_unless_twice).raw_decode(text, start)[0]
    except (ValueError, RecursionError):
        return None


def _unless_twice(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in pairs:
        found[key] = value if found.get(key, value) == value else _CONTRADICTED
    return found


def _comparable(text: str) -> str:
    return " ".join(plain(text).casefold().split())


def _verdict(answer: object, inquiry: Inquiry) -> Verdict:
    said = {answer: ""} if isinstance(answer, str) else answer
    if not isinstance(said, dict) or len(said) != 1:
        return Verdict(None)
    ((word, quote),) = said.items()
    if word.lower() not in ("yes", "no") or not isinstance(quote, str):
        return Verdict(None)
    if word.lower() == "no" or not inquiry.quotable:
        return Verdict(word.lower() == "yes")
    wanted = _comparable(quote)
    return Verdict(True, quote) if wanted and wanted in _comparable(inquiry.text) else Verdict(None)


def forms_for(inquiries: Iterable[Inquiry]) -> dict[Form, list[Inquiry]]:
    """The fewest calls that keep the grader from seeing what an inquiry must not show it."""
    calls: dict[tuple[str, object], list[Inquiry]] = defaultdict(list)
    for inquiry in inquiries:
        calls[inquiry.text, inquiry.among if inquiry.field in inquiry.among else inquiry.subject].append(inquiry)
    forms: dict[Form, list[Inquiry]] = defaultdict(list)
    for (text, shared), own in calls.items():
        fields = shared if isinstance(shared, tuple) else [inquiry.field for inquiry in own]
        forms[Form(text, tuple(sorted(set(fields))))] += own
    return dict(forms)
