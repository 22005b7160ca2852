"""How far a run has come. The runner keeps it, and the command shows it."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from math import nan
from typing import Any

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.log import EvalSpec
from inspect_ai.util import EarlyStop, EarlyStopping

from persona_audit.run.meter import Budget, Meter

WAITING, RUNNING, FINISHED, UNFINISHED = "waiting", "running", "finished", "unfinished"
_CALLS_FOR_A_PACE = 20


@dataclass
class Line:
    """One task on one model. It is `closed` once none of its samples is still to run."""

    task: str
    model: str
    total: int
    calls_each: float
    state: str = WAITING
    closed: bool = False
    done: int = 0
    seen: set[tuple[str | int, int]] = field(default_factory=set)

    @property
    def left(self) -> int:
        return 0 if self.closed else self.total - self.done


@dataclass
class Progress:
    """`changed` is called after every sample, and with True where a task reached a new state."""

    lines: dict[tuple[str, str], Line] = field(default_factory=dict)
    meter: Meter | None = None
    budget: Budget | None = None
    may_stop: bool = False
    changed: Callable[[bool], None] = lambda _: None
    _began: tuple[float, int] = (nan, 0)

    def start(self, lines: list[Line], meter: Meter) -> None:
        self.lines, self.meter = {(line.task, line.model): line for line in lines}, meter
        self._began = time.monotonic(), meter.spent["calls"]
        self.changed(True)

    def set(self, line: Line, state: str, closed: bool = False) -> None:
        line.state, line.closed = state, closed
        self.changed(True)

    @property
    def seconds_left(self) -> float:
        """At the pace of this run's calls so far. NaN while they are few, as the first may wait for a model to load."""
        calls = self.meter.spent["calls"] - self._began[1] if self.meter else 0
        left = sum(line.left * line.calls_each for line in self.lines.values())
        if self.meter and self.budget and self.budget.unit == "calls":
            left = min(left, max(0, self.budget.amount - self.meter.spent["calls"]))
        return left * (time.monotonic() - self._began[0]) / calls if calls >= _CALLS_FOR_A_PACE else nan

    def watching(self, task: Task, name: str) -> Task:
        task.early_stopping = _Watcher(self, name, task.early_stopping)
        return task


_LINE: ContextVar[Line] = ContextVar("line")


@dataclass
class _Watcher:
    """Inspect tells only an early-stopping manager of each finished sample. `inner` is the task's own."""

    progress: Progress
    name: str
    inner: EarlyStopping | None

    async def start_task(self, task: EvalSpec, samples: list[Sample], epochs: int) -> str:
        _LINE.set(self.progress.lines[self.name, task.model])
        _LINE.get().state = RUNNING
        return await self.inner.start_task(task, samples, epochs) if self.inner else "persona-audit progress"

    async def schedule_sample(self, id: str | int, epoch: int) -> EarlyStop | None:
        return await self.inner.schedule_sample(id, epoch) if self.inner else None

    async def complete_sample(self, id: str | int, epoch: int, scores: Any) -> None:
        line = _LINE.get()
        line.seen.add((id, epoch))
        line.done = max(line.done, len(line.seen))
        if line.done == line.total:
            self.progress.set(line, FINISHED, closed=True)
        else:
            self.progress.changed(False)
        if self.inner:
            await self.inner.complete_sample(id, epoch, scores)

    async def complete_task(self) -> dict[str, Any]:
        return await self.inner.complete_task() if self.inner else {}
