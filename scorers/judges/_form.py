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

from persona_audit.data._design import digest
from persona_audit.scorers.judges._inquiry import Field, Inquiry, Verdict
from persona_audit.scorers.replies._text import plain, without_reasoning

_MAX_CANDIDATES = 200
_CONTRADICTED = object()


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
        stated = list(self._stated(completion))
        verdicts = []
        for inquiry in inquiries:
            name = self.names[inquiry.field]
            # A yes for a whole question would not say of which subject it holds.
            alone = sum(field.question == inquiry.question for field in self.fields) == 1
            found = []
            for answers in stated:
                whole = answers.get(name.partition(".")[0])
                if name in answers:
                    found.append(_verdict(answers[name], inquiry))
                elif whole is not None:
                    verdict = _verdict(whole, inquiry)
                    named = all(self._is_field(key) for key in answers)
                    found.append(verdict if alone or (verdict.holds is False and named) else Verdict(None))
            verdicts.append(found[-1] if len({each.holds for each in found}) == 1 else Verdict(None))
        return verdicts

    def _is_field(self, key: str) -> bool:
        """A key such as `2a` may be a yes that was misnamed, and must not be taken for a no."""
        return key == "check" or any(key in (name, name.partition(".")[0]) for name in self.names.values())

    def _stated(self, completion: str) -> Iterator[dict[str, object]]:
        text, decoder = without_reasoning(completion), json.JSONDecoder(strict=False, object_pairs_hook=_unless_twice)
        for opening in list(re.finditer(r'\{\s*"', text))[-_MAX_CANDIDATES:]:
            try:
                found = decoder.raw_decode(text, opening.start())[0]
            except (ValueError, RecursionError):
                continue
            if found.get("check") == self.check:
                yield found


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
