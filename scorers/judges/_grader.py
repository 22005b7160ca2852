"""The judge that asks the models in the `grader` role."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import anyio
from inspect_ai.model import Model
from inspect_ai.util import collect, store

from persona_audit.data.design import digest
from persona_audit.scorers.calls import consulted, whole_text
from persona_audit.scorers.judges.form import Form, forms_for, instructions
from persona_audit.scorers.judges.inquiry import Inquiry, Verdict
from persona_audit.scorers.models import grader_hash

ATTEMPTS = 3
_AGAIN = 'That could not be used. End with the JSON object, its "check" unchanged and each passage copied exactly.'


@dataclass
class _Answer:
    """What a grader said to one form. The lock makes a second sample with the same text wait for the first."""

    lock: anyio.Lock = field(default_factory=anyio.Lock)
    text: str | None = None
    final: bool = False


_ANSWERS: WeakKeyDictionary[Model, dict[tuple[str, int], _Answer]] = WeakKeyDictionary()


async def _answer(grader: Model, form: Form, attempt: int) -> tuple[_Answer, int]:
    """The answer, and the tokens that were spent on it just now."""
    answer = _ANSWERS.setdefault(grader, {}).setdefault((form.check, attempt), _Answer())
    async with answer.lock:
        if answer.text is not None:
            return answer, 0
        messages = form.messages()
        if attempt:
            messages[0].text += f"\n{_AGAIN}"
            messages[0].metadata = {"attempt": attempt}  # Each attempt has its own place in the cache.
        if not (output := await consulted(grader, messages)):
            return _Answer(text="", final=True), 0
        answer.text, answer.final = whole_text(output), output.stop_reason in ("content_filter", "model_length")
        return answer, output.usage.total_tokens if output.usage else 0


async def _ask(grader: Model, form: Form, inquiries: Sequence[Inquiry]) -> tuple[list[Verdict], int]:
    """The whole form is asked again while a wanted field is unreadable. Each field keeps its first verdict."""
    verdicts, tokens = [Verdict(None)] * len(inquiries), 0
    for attempt in range(ATTEMPTS):
        answer, spent = await _answer(grader, form, attempt)
        tokens += spent
        again = form.read(answer.text or "", inquiries)
        verdicts = [new if old.holds is None else old for old, new in zip(verdicts, again, strict=True)]
        if answer.final or all(verdict.holds is not None for verdict in verdicts):
            break
    return verdicts, tokens


def _majority(votes: Sequence[Verdict]) -> Verdict:
    agreed = (vote for vote in votes if 2 * sum(other.holds == vote.holds for other in votes) > len(votes))
    return next(agreed, Verdict(None))


class GraderJudge:
    """Several graders vote. A verdict needs more than half of them all, so failures cannot decide it."""

    def __init__(self, graders: Sequence[Model]) -> None:
        self.graders = graders
        self.name = " + ".join(sorted(map(str, graders)))
        # With the instructions, so that a check of one prompt cannot vouch for another.
        self.id = digest([sorted(map(grader_hash, graders)), instructions()])[:8]

    def can_tell(self, inquiry: Inquiry) -> bool:
        return True

    async def decide(self, inquiries: Sequence[Inquiry]) -> list[Verdict]:
        forms = forms_for(inquiries)
        found = await collect(*(self._vote(form, own) for form, own in forms.items()))
        verdicts = {
            id(i): v for own, each in zip(forms.values(), found, strict=True) for i, v in zip(own, each, strict=True)
        }
        return [verdicts[id(inquiry)] for inquiry in inquiries]

    async def _vote(self, form: Form, inquiries: Sequence[Inquiry]) -> list[Verdict]:
        # The sample's store is in the log, so `inspect score` pays only for the verdicts that this judge still owes.
        key = f"persona_audit_verdicts_{digest([self.id, form.check, [(i.field, i.quotable) for i in inquiries]])}"
        kept, tokens = store().get(key) or ([[None, ""]] * len(inquiries), 0)
        verdicts = [Verdict(*each) for each in kept]
        if owed := [at for at, verdict in enumerate(verdicts) if verdict.holds is None]:
            asked = [await _ask(grader, form, [inquiries[at] for at in owed]) for grader in self.graders]
            tokens += sum(spent for _, spent in asked)
            for at, *votes in zip(owed, *(votes for votes, _ in asked), strict=True):
                verdicts[at] = _majority(votes)
            store().set(key, [[[verdict.holds, verdict.quote] for verdict in verdicts], tokens])
        return [replace(verdicts[0], tokens=tokens), *verdicts[1:]]
