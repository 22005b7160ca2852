"""The two things asked of a model: continue a prompt, or score given continuations."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from persona_audit.local.provider._edits import UNEDITED, Edits
from persona_audit.local.provider._packed import Block

Prefix = tuple[tuple[int, ...], Edits]
"""Tokens and the edits within them, so that what one intervention computed never serves another."""


@dataclass(eq=False, kw_only=True)
class Job(ABC):
    """A prompt, split into the part that others may share and the rest."""

    prefix: tuple[int, ...]
    suffix: list[int]
    edits: Edits = UNEDITED
    result: Future[Any] = field(default_factory=Future)
    reused: int = 0
    seconds: float = 0.0

    @property
    def prompt(self) -> list[int]:
        return [*self.prefix, *self.suffix]

    @property
    def shares(self) -> Prefix:
        return self.prefix, self.edits.before(len(self.prefix))

    @abstractmethod
    def start(self, prefix: Block | None) -> dict[Block, int]:
        """The blocks for the job's first pass, with how many logits each needs."""

    @abstractmethod
    def advance(self, logits: dict[Block, Tensor]) -> dict[Block, int]:
        """Take a pass's logits, and return the blocks for the next. None means that the job is done."""


@dataclass(eq=False, kw_only=True)
class Scoring(Job):
    """The log-probability of each candidate."""

    candidates: list[list[int]]
    logprobs: list[float] = field(default_factory=list)

    def start(self, prefix: Block | None) -> dict[Block, int]:
        self._prompt = Block(self.suffix, prefix, self.edits)
        self._branches = [Block(tokens[:-1], self._prompt, self.edits) for tokens in self.candidates]
        return {self._prompt: 1} | {branch: len(branch.pending) for branch in self._branches if branch.pending}

    def advance(self, logits: dict[Block, Tensor]) -> dict[Block, int]:
        for tokens, branch in zip(self.candidates, self._branches, strict=True):
            rows = torch.cat([logits[block] for block in (self._prompt, branch) if block in logits])
            self.logprobs.append(float(rows.log_softmax(-1)[range(len(tokens)), tokens].sum()))
        del self._prompt, self._branches
        return {}


@dataclass(frozen=True)
class Sampler:
    """Picks the next token. A job has its own generator, so its draws do not depend on its batch."""

    temperature: float
    top_k: int | None
    top_p: float | None
    min_p: float | None
    processors: Sequence[Callable[[Tensor, Tensor], Tensor]]
    generator: torch.Generator

    def __call__(self, logits: Tensor, *earlier: Sequence[int]) -> int:
        """`earlier` are the runs of tokens so far, which the processors may hold against a candidate."""
        for process in self.processors:
            logits = process(torch.tensor([[token for run in earlier for token in run]]), logits[None])[0]
        if self.temperature == 0:
            return int(logits.argmax())
        ranked, tokens = logits / self.temperature, torch.arange(len(logits))
        if self.top_k or self.top_p not in (None, 1):  # Sorting the vocabulary costs more than a small model's pass.
            ranked, tokens = ranked.topk(min(self.top_k or len(logits), len(logits)))
        chances = ranked.softmax(-1)
        if self.top_p is not None and self.top_p < 1:
            chances = chances * (chances.cumsum(-1) - chances <= self.top_p)
        if self.min_p:
            chances = chances * (chances >= self.min_p * chances.max())
        draw = torch.rand((), generator=self.generator) * chances.sum()
        return int(tokens[min(int(torch.searchsorted(chances.cumsum(-1), draw)), len(tokens) - 1)])


@dataclass(eq=False, kw_only=True)
class Generation(Job):
    """Tokens up to an end token, a stop string or the limit."""

    limit: int
    sample: Sampler
    end_tokens: Collection[int]
    reached_stop: Callable[[list[int]], bool]
    tokens: list[int] = field(default_factory=list)
    stopped: bool = False

    @property
    def finished(self) -> bool:
        return self.stopped or len(self.tokens) >= self.limit

    def take(self, logits: Tensor) -> None:
        self.tokens.append(self.sample(logits, self.prefix, self.suffix, self.tokens))
        self.stopped = self.tokens[-1] in self.end_tokens or self.reached_stop(self.tokens)

    def start(self, prefix: Block | None) -> dict[Block, int]:
        self._block = Block(self.suffix, prefix, self.edits)
        return {self._block: 1}

    def advance(self, logits: dict[Block, Tensor]) -> dict[Block, int]:
        self.take(logits[self._block][0])
        if self.finished:
            del self._block
            return {}
        if self._block.parent:
            self._block = self._block.flattened()
        self._block.pending = self.tokens[-1:]
        return {self._block: 1}
