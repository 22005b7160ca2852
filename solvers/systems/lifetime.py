"""A memory system from the start of a task to its end. Inspect tells only an early-stopping manager of both."""

import shutil
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from logging import getLogger
from pathlib import Path
from typing import Any

from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.log import EvalSpec
from inspect_ai.model import cache_path
from inspect_ai.solver import Generate, TaskState, solver
from inspect_ai.util import EarlyStop

from persona_audit.data import InputError
from persona_audit.solvers.systems._users import Users
from persona_audit.solvers.systems.built_in import BuiltIn
from persona_audit.solvers.systems.choice import SystemChoice
from persona_audit.solvers.systems.protocol import Guarded, MemorySystemError

logger = getLogger(__name__)
Cleanup = Callable[[TaskState], Awaitable[None]]
_FOLDER = "persona-audit-memory-1"  # The number is the version of what it holds.


@dataclass
class Opened:
    """A memory system in use by one task on one model.

    Attributes:
        failed: The samples on which the system failed.
        unscored: All samples that ended without a score, those included.
        scores: A sample has been scored, which under `--no-score` none is.
        probes: By user, what an endpoint said that it knows.
    """

    spec: EvalSpec
    system: Guarded
    users: Users
    folder: Path
    failed: set[str] = field(default_factory=set)
    unscored: set[str] = field(default_factory=set)
    scores: bool = False
    probes: dict[str, Awaitable[str]] = field(default_factory=dict)

    @property
    def is_stopping(self) -> bool:
        """A failed write concerns its own samples. Any other error ends the task, as it would with no system."""
        strict = self.spec.config.fail_on_error in (None, True) and not self.spec.config.retry_on_error
        return strict and bool(self.unscored - self.failed)


_OPENED: ContextVar[Opened] = ContextVar("opened")


@contextmanager
def using_system(state: TaskState) -> Iterator[Opened]:
    if (opened := _OPENED.get(None)) is None:
        raise InputError("the memory system was never opened, since the task's early_stopping was replaced")
    try:
        yield opened
    except MemorySystemError:
        opened.failed.add(state.uuid)
        raise


class Lifetime:
    """One task can run on several models at once, so what is open lives in each run's own context."""

    def __init__(self, choice: SystemChoice, cleanup: Cleanup | None = None) -> None:
        self._choice, self._cleanup = choice, cleanup
        self.keeps_users = False  # For a further round of the same task. `removal` then ends it.

    @property
    def task_options(self) -> dict[str, Any]:
        # A task that stops at its first error would never reach `complete_task`.
        return {"early_stopping": self, "cleanup": self._end_sample, "continue_on_fail": True}

    async def start_task(self, task: EvalSpec, samples: list[Sample], epochs: int) -> str:
        folder = _folder_of(task)
        (folder / "store").mkdir(parents=True, exist_ok=True)
        system = Guarded(self._choice.build(folder / "store"), self._choice.options.timeout)
        _OPENED.set(Opened(task, system, Users(system, folder / "users"), folder))
        return f"memory system {system.name}"

    async def schedule_sample(self, id: str | int, epoch: int) -> EarlyStop | None:
        return EarlyStop(id=id, epoch=epoch, reason="an earlier sample failed") if _OPENED.get().is_stopping else None

    async def _end_sample(self, state: TaskState) -> None:
        opened = _OPENED.get()
        if any("observation" in (score.metadata or {}) for score in (state.scores or {}).values()):
            opened.scores = True
        elif opened.scores or state.output.empty:
            opened.unscored.add(state.uuid)
        if self._cleanup:
            await self._cleanup(state)

    async def complete_sample(self, id: str | int, epoch: int, scores: Any) -> None:
        pass

    async def complete_task(self) -> dict[str, Any]:
        opened = _OPENED.get()
        await opened.users.stop_writing()
        # Samples that the system failed need new users anyway, and the mended system may be another.
        retries = bool(opened.spec.eval_set_id) and opened.is_stopping
        resumes = retries or (self.keeps_users and not opened.failed)
        left = {} if resumes else await opened.users.remove_all()
        if isinstance(opened.system.system, BuiltIn):
            opened.system.system.close()
        if left:
            logger.warning(
                f"{len(left)} users are still in the memory system: {next(iter(left.values()))}. "
                f"Their ids are the names of the files in {opened.folder / 'users'}."
            )
        elif retries:
            logger.warning(f"The users listed in {opened.folder / 'users'} stay in the memory system for the retry.")
        elif not resumes:
            shutil.rmtree(opened.folder)
        return {"users_made": opened.users.made, "users_left": sorted(left), "kept_for_retry": resumes}

    def removal(self, kept_by: EvalSpec) -> Task | None:
        """Removes the users that rounds of that task kept, if any. A system can be built only within a task."""

        async def remove(state: TaskState, generate: Generate) -> TaskState:
            await self.start_task(kept_by, [], 1)
            await self.complete_task()
            return state

        if not _folder_of(kept_by).exists():
            return None
        return Task([Sample("Remove the users.")], solver=solver(name="persona_audit_removal")(lambda: remove)())


def users_kept_by(task: EvalSpec) -> list[Path]:
    """Each is a file with the name of the user's id."""
    return list((_folder_of(task) / "users").glob("*"))


def _folder_of(task: EvalSpec) -> Path:
    """A retry keeps the task's id, and `persona-audit run` keeps the cache in the log folder."""
    return cache_path().parent / _FOLDER / task.task_id
