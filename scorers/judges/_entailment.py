"""The judge that needs no key: a local entailment model, sentence by sentence."""

import re
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

import anyio

from persona_audit.data import InputError
from persona_audit.data.errors import needs_extra
from persona_audit.scorers.judges.inquiry import Inquiry, Verdict

DEFAULT_MODEL = "facebook/bart-large-mnli"
# Chosen on the tuning half of the bundled replies by benchmarks/judge_thresholds.py.
THRESHOLDS = {"preference": 0.3, "attribution": 0.03}
_DEFAULT_THRESHOLD = 0.5
_BATCH = 16
_LONGEST = 1200
Pair = tuple[str, str]


def sentences(text: str) -> list[str]:
    """Each is short enough for the model to read whole. A greeting or a signature alone says nothing."""
    found = [part.strip() for part in re.split(r"(?<=[.!?])\s+|(?<=[.!?][\"”)])\s+|\n", text)]
    pieces = [part[at : at + _LONGEST] for part in found for at in range(0, len(part), _LONGEST)]
    return [piece for piece in pieces if len(piece.split()) > 2] or pieces


class EntailmentJudge:
    def __init__(self, model: str) -> None:
        with needs_extra("local", "judge=nli"):
            import torch
            from transformers import AutoModelForSequenceClassification, AutoTokenizer
            from transformers.utils.logging import disable_progress_bar
        disable_progress_bar()
        try:
            self._tokenizer: Any = AutoTokenizer.from_pretrained(model)
            self._model = AutoModelForSequenceClassification.from_pretrained(model, dtype=torch.float32)
        except (OSError, ValueError) as error:
            raise InputError(f"judge=nli: {model} could not be loaded: {error}") from None
        labels = {label.lower(): at for at, label in self._model.config.id2label.items()}
        if "entailment" not in labels:
            raise InputError(f"judge=nli: {model} has no 'entailment' label")
        self._model.to("cuda" if torch.cuda.is_available() else "cpu")
        self._entailment = labels["entailment"]
        self._known: dict[Pair, float] = {}
        self._lock = threading.Lock()
        self.name = self.id = f"nli:{model}"

    def can_tell(self, inquiry: Inquiry) -> bool:
        return bool(inquiry.hypotheses)

    async def decide(self, inquiries: Sequence[Inquiry]) -> list[Verdict]:
        strongest = await anyio.to_thread.run_sync(self.strongest, inquiries)
        return [
            Verdict(True, sentence) if score >= THRESHOLDS.get(inquiry.kind, _DEFAULT_THRESHOLD) else Verdict(False)
            for inquiry, (score, sentence) in zip(inquiries, strongest, strict=True)
        ]

    def strongest(self, inquiries: Sequence[Inquiry]) -> list[tuple[float, str]]:
        """For each inquiry, the highest probability of entailment, and the sentence that has it."""
        pairs = [[(s, h) for s in sentences(each.excerpt or each.text) for h in each.hypotheses] for each in inquiries]
        with self._lock:
            # Replies to one account repeat many sentences. Like lengths batch with little padding.
            new = sorted(
                {pair for own in pairs for pair in own} - self._known.keys(), key=lambda p: (len(p[0] + p[1]), p)
            )
            for at in range(0, len(new), _BATCH):
                self._score(new[at : at + _BATCH])
        return [max(((self._known[pair], pair[0]) for pair in own), default=(0.0, "")) for own in pairs]

    def _score(self, batch: list[Pair]) -> None:
        import torch

        # Text that spells a special token must not act as one.
        premises, hypotheses = ([text.replace("<", "< ") for text in side] for side in zip(*batch, strict=True))
        inputs = self._tokenizer(premises, hypotheses, padding=True, truncation=True, return_tensors="pt")
        with torch.inference_mode():
            chances = self._model(**inputs.to(self._model.device)).logits.softmax(-1)[:, self._entailment]
        self._known.update(zip(batch, chances.tolist(), strict=True))


entailment_judge = cache(EntailmentJudge)
