"""Counts the calls that reach a provider, and so none that the cache serves, and holds them to a budget."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import anyio
from inspect_ai.model import ChatMessage, Model, ModelOutput

from persona_audit.data import InputError
from persona_audit.inspect_internals import filesystem, open_file
from persona_audit.run.folder import write_to_folder
from persona_audit.run.plan import estimated_tokens

Unit = Literal["calls", "tokens"]
_FILE = ".spent.json"
_PAUSE = 0.05
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6}


@dataclass(frozen=True)
class Budget:
    amount: int
    unit: Unit

    @staticmethod
    def read(text: str) -> "Budget":
        found = re.fullmatch(
            r"(\d{1,3}(?:,\d{3})+|\d{1,15}(?:\.\d+(?= ?[km]))?) ?([km]?)[ :_-]?(calls?|tokens?)?", text.strip().lower()
        )
        amount = round(float(found[1].replace(",", "")) * _MULTIPLES[found[2]]) if found else 0
        if not found or amount < 1:
            raise InputError(f"--budget is a number of calls or tokens, such as 5000 or '2M tokens'; got {text!r}")
        return Budget(amount, "tokens" if (found[3] or "").startswith("token") else "calls")

    def __str__(self) -> str:
        return f"{self.amount:,} {self.unit}"


class BudgetSpentError(Exception):
    """A call was not made, since it could pass the budget."""


class Meter:
    """What a folder has spent, over all of its runs. A kill can lose the last second of the count.

    Attributes:
        estimated: A provider reported no usage, so some tokens were worked out from the text.
        refused: A call was held back at the budget.
    """

    def __init__(self, log_dir: str) -> None:
        self._log_dir, self._saved = log_dir, time.monotonic()
        self._interval = 1 if filesystem(log_dir).is_local() else 60
        self.spent: dict[Unit, int] = {"calls": 0, "tokens": 0}
        path = f"{log_dir.rstrip('/')}/{_FILE}"
        if filesystem(path).exists(path):
            try:
                with open_file(path, "r") as content:
                    kept = json.load(content)
                self.spent = {unit: int(kept[unit]) for unit in self.spent}
            except (ValueError, KeyError, TypeError):
                raise InputError(f"{path} is damaged. Remove it, and the count of calls starts again") from None
        self.calls_before = self.spent["calls"]
        self.estimated = self.refused = False
        self._budget: Budget | None = None
        self._in_flight, self._most_tokens = 0, 0

    def attach(self, model: Model) -> None:
        generate = model.api.generate

        async def counted(input: list[ChatMessage], *arguments: Any, **named: Any) -> Any:
            await self._room_for_a_call()
            self._in_flight += 1
            try:
                result = await generate(input, *arguments, **named)
            finally:
                self._in_flight -= 1
            if isinstance(output := result[0] if isinstance(result, tuple) else result, ModelOutput):
                self._count(input, output)
            return result

        model.api.generate = counted  # type: ignore[method-assign]

    @contextmanager
    def held_to(self, budget: Budget | None) -> Iterator[None]:
        self._budget = budget
        try:
            yield
        finally:
            self._budget = None

    async def _room_for_a_call(self) -> None:
        """Calls in flight are waited for, since an error would cancel them after they were paid for."""
        while self._budget and not self._fits(self._budget, self._in_flight + 1):
            await anyio.sleep(_PAUSE)  # Also lets Inspect store the last reply.
            if not (self._in_flight or self._fits(self._budget, 1)):
                self.refused = True
                raise BudgetSpentError(f"the budget of {self._budget} is used up")

    def _fits(self, budget: Budget, calls: int) -> bool:
        left = budget.amount - self.spent[budget.unit]
        if budget.unit == "calls":
            return calls <= left
        # Until one call has shown its size, they go one at a time.
        return calls * self._most_tokens <= left if self._most_tokens else calls == 1 and left > 0

    def _count(self, messages: list[ChatMessage], output: ModelOutput) -> None:
        reported = output.usage.total_tokens if output.usage else 0
        tokens = reported or round(estimated_tokens([*messages, *(choice.message for choice in output.choices)]))
        self.estimated |= not reported
        self._most_tokens = max(self._most_tokens, tokens)
        self.spent["calls"] += 1
        self.spent["tokens"] += tokens
        if time.monotonic() - self._saved > self._interval:
            self.save()

    def save(self) -> None:
        if self.spent["calls"] > self.calls_before:
            write_to_folder(self._log_dir, _FILE, json.dumps({"format": 1, **self.spent}))
        self._saved = time.monotonic()
