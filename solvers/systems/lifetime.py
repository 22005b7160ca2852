"""A memory system from the start of a task to its end, of which Inspect tells only a hook."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from logging import getLogger
from pathlib import Path
from typing import Any

from inspect_ai import SampleSource, Task
from inspect_ai.hooks import Hooks, TaskEnd, TaskStart, hooks
from inspect_ai.log import EvalSample, EvalSpec
from inspect_ai.solver import TaskState

from persona_audit.core.work import working_on
from persona_audit.data import InputError
from persona_audit.inspect_internals import active_generate_config, running_task
from persona_audit.scorers.models import routes_of
from persona_audit.solvers.systems._users import Users
from persona_audit.solvers.systems.built_in import BuiltIn
from persona_audit.solvers.systems.choice import SystemChoice
from persona_audit.solvers.systems.protocol import Guarded, MemorySystemError
from persona_audit.solvers.systems.register import Register, lock_of
from persona_audit.solvers.systems.removal import remove

logger = getLogger(__name__)
_CHOICE = "_persona_audit_memory_system"


@dataclass
class Keeper:
    """What a run of several tasks in one folder says about their users.

    Attributes:
        will_go_on: Whether the task with this id still needs its users.
        cleared: The owners whose users it has tried to remove.
    """

    register: Register
    will_go_on: Callable[[str], bool] = lambda _: True
    cleared: set[str] = field(default_factory=set)


KEEPER: ContextVar[Keeper | None] = ContextVar("keeper", default=None)


@dataclass
class Opened:
    """A memory system in use by one task on one model. `probes` has, by user, what an endpoint said that it knows."""

    system: Guarded
    users: Users
    register: Register
    owner: str
    locks: ExitStack
    probes: dict[str, Awaitable[str]] = field(default_factory=dict)


@dataclass
class _Attempt:
    """One task can run on several models at once, so what is open lives in each run's own context.

    Inspect would only warn of an error in a hook, so one from building the system is kept for the first sample.
    """

    spec: EvalSpec
    opened: Opened | Exception


_ATTEMPT: ContextVar[_Attempt] = ContextVar("attempt")


def owner_of(task: str, model: str) -> str:
    return f"{task.rpartition('/')[2]} on {model}"


def address_of(spec: EvalSpec, name: str | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """What `persona-audit forget` needs in order to reach a system."""
    model = {"model": spec.model, "base_url": spec.model_base_url, "model_options": spec.model_args}
    return {"name": name, "options": dict(options), **model}


def _open(choice: SystemChoice, spec: EvalSpec) -> Opened:
    folder, owner = running_task(spec.task_id).log_location.rpartition("/")[0], owner_of(spec.task, spec.model)
    register = keeper.register if (keeper := KEEPER.get()) else Register.of(folder, spec.task_id)
    system = Guarded(choice.build(register.store_of(owner)), choice.options.timeout)
    route = dict(routes_of(running_task(spec.task_id).model, dict(active_generate_config())))
    users = Users(system, register, owner, address_of(spec, choice.name, choice.shown_options) | {"route": route})
    locks = ExitStack()
    if not keeper and (lock := lock_of(register.location)):
        locks.callback(Path(lock.lock_file).unlink, missing_ok=True)
        locks.enter_context(lock)
    return Opened(system, users, register, owner, locks)


@contextmanager
def using_system(state: TaskState) -> Iterator[Opened]:
    if isinstance(opened := _ATTEMPT.get().opened, Exception):
        raise opened
    with working_on(opened.owner, "sample", state.sample_id, state.epoch):
        yield opened


def with_lifetime(task: Task, choice: SystemChoice) -> Task:
    _install_hook()
    task.continue_on_fail, task.sample_source = True, _Strictness()
    setattr(task, _CHOICE, choice)
    return task


class _Strictness(SampleSource):
    """A failed write concerns its own samples. Any other error ends the task, as it would with no system."""

    async def sample_complete(self, sample: EvalSample) -> None:
        tolerated = _ATTEMPT.get().spec.config.fail_on_error not in (None, True)
        if sample.error and not (tolerated or sample.error.message.startswith((MemorySystemError.__name__, "Cancel"))):
            raise RuntimeError(sample.error.message)


class _Ends(Hooks):
    async def on_task_start(self, data: TaskStart) -> None:
        opened: Opened | Exception = InputError("a task that is built from another's parts lacks its memory system")
        if choice := getattr(running_task(data.spec.task_id).task, _CHOICE, None):
            try:
                opened = _open(choice, data.spec)
            except Exception as error:
                opened = error
        _ATTEMPT.set(_Attempt(data.spec, opened))

    async def on_task_end(self, data: TaskEnd) -> None:
        opened, spec, status = _ATTEMPT.get().opened, data.log.eval, data.log.status
        if isinstance(opened, Exception):
            return
        if keeper := KEEPER.get():
            await _close(opened, goes_on := keeper.will_go_on(spec.task_id))
            keeper.cleared |= set() if goes_on else {opened.owner}
            return
        with opened.locks:
            await _close(opened, goes_on=status == "cancelled" or (status != "success" and bool(spec.eval_set_id)))
        for sentence in opened.register.remaining():
            logger.warning(sentence)


async def _close(opened: Opened, goes_on: bool) -> None:
    await opened.users.stop_writing()
    own = opened.register.owned_by(opened.owner)
    done = [user for user in own if not (goes_on and opened.users.can_go_on(user))]
    await remove(opened.system, opened.register, done, last=not goes_on)
    if isinstance(opened.system.system, BuiltIn):
        opened.system.system.close()
    opened.register.tidy(opened.owner)


@cache
def _install_hook() -> None:
    """Only once a task needs it, since Inspect would call it in every run on the machine."""
    hooks("persona_audit_memory_systems", "Opens and closes a memory system with its task.")(_Ends)
