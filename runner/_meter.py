"""Counts the calls that reach a provider, and so none that the cache serves."""

import json
import re
import time
from dataclasses import dataclass
from typing import Any, Literal

from inspect_ai.model import Model, ModelOutput

from persona_audit._inspect_internals import filesystem, open_file
from persona_audit.data._errors import InputError
from persona_audit.runner._folder import write_to_folder

Unit = Literal["calls", "tokens"]
_FILE = ".spent.json"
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


class Meter:
    """What a folder has spent, over all of its runs. A kill can lose the last second of the count."""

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

    def attach(self, model: Model) -> None:
        generate = model.api.generate

        async def counted(*arguments: Any, **named: Any) -> Any:
            result = await generate(*arguments, **named)
            output = result[0] if isinstance(result, tuple) else result
            if isinstance(output, ModelOutput):
                self.spent["calls"] += 1
                self.spent["tokens"] += output.usage.total_tokens if output.usage else 0
                if time.monotonic() - self._saved > self._interval:
                    self.save()
            return result

        model.api.generate = counted  # type: ignore[method-assign]

    def save(self) -> None:
        if self.spent["calls"] > self.calls_before:
            write_to_folder(self._log_dir, _FILE, json.dumps({"format": 1, **self.spent}))
        self._saved = time.monotonic()
