"""Removes a folder's users from their memory systems, outside the tasks that made them."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from filelock import Timeout
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import GenerateConfig, Model
from inspect_ai.solver import Generate, TaskState, solver

from persona_audit.core.stand_ins import identity_in
from persona_audit.data import InputError
from persona_audit.inspect_internals import REDACTED, filesystem, local_path
from persona_audit.run._failures import uninterrupted
from persona_audit.run._format_1 import adopt_users
from persona_audit.run._models import open_model
from persona_audit.run.folder import held
from persona_audit.run.lock import is_in_use
from persona_audit.scorers.models import routes_of
from persona_audit.solvers.systems.choice import BUILT_IN, SystemChoice, find_system
from persona_audit.solvers.systems.endpoint import Endpoint
from persona_audit.solvers.systems.protocol import Guarded
from persona_audit.solvers.systems.register import Register, lock_of, registers_in
from persona_audit.solvers.systems.removal import remove

# These keep their users in the register's own store, so they need not be built.
_IN_THE_FOLDER = {name: kind for name, kind in BUILT_IN.items() if kind is not Endpoint}


@dataclass(frozen=True)
class Removal:
    """The users of one owner. `system` is None where they are in the register's own store."""

    register: Register
    owner: str
    system: SystemChoice | None
    model: Model | None = None
    headers: dict[str, str] | None = None

    def task(self, system: SystemChoice) -> Task:
        """A class of the user's may count on being built within a task."""

        async def solve(state: TaskState, generate: Generate) -> TaskState:
            users = self.register.owned_by(self.owner)
            try:
                built = Guarded(system.build(self.register.store_of(self.owner)), system.options.timeout)
            except InputError as error:
                for user in users:
                    self.register.update(user, cause=str(error))
            else:
                await remove(built, self.register, users)
            return state

        step = solver(name="persona_audit_removal")(lambda: solve)()
        config = GenerateConfig(extra_headers=self.headers)
        return Task([Sample("Remove the users.")], solver=step, model=self.model, config=config)


def forget(removals: Sequence[Removal], roles: Any = None) -> None:
    """Whoever cannot be removed stays in the register."""
    tasks = []
    for each in removals:
        if each.system is None or each.system.kind in _IN_THE_FOLDER.values():
            for user in each.register.owned_by(each.owner):
                each.register.strike(user)
        elif each.register.owned_by(each.owner):
            tasks.append(each.task(each.system))
    if tasks:
        with tempfile.TemporaryDirectory() as folder:
            logs = eval(tasks, "none/none", model_roles=roles, log_dir=folder, display="none", ctl_server=False)
        uninterrupted(logs, len(tasks))
    for each in removals:
        each.register.tidy(each.owner)


@dataclass(frozen=True)
class Given:
    """What takes the place of a register's own record of a system, which holds no secret and may be out of date."""

    system: str | None
    options: Mapping[str, Any]
    base_url: str | None
    model_options: Mapping[str, Any]


def forget_all(log_dir: str, given: Given) -> tuple[int, list[str]]:
    """How many users were removed, and a sentence on each owner of any that remain."""
    if not (filesystem(log_dir).exists(log_dir) and filesystem(log_dir).info(log_dir).type == "directory"):
        raise InputError(f"{log_dir} is no folder")
    with held(log_dir) as folder:
        adopt_users(folder, Register.of(log_dir))
    registers, remaining = [], []
    with ExitStack() as locks:
        for location in registers_in(log_dir):
            try:
                locks.enter_context(lock_of(location) or _no_run_beside(location))
            except Timeout:
                remaining.append(f"The users in {local_path(location)} were left alone, since a run is using them.")
            else:
                registers.append(Register(location))
        before = sum(len(register.users) for register in registers)
        moved = {_meant_by(given.system, registers): given.system} if given.system and before else {}
        forget([removal for register in registers for removal in _removals(register, given, moved)])
    remaining += [sentence for register in registers for sentence in register.remaining()]
    return before - sum(len(register.users) for register in registers), remaining


def _no_run_beside(register: str) -> nullcontext[None]:
    """A remote register has no lock of its own."""
    if is_in_use(register.rpartition("/")[0]):
        raise Timeout(register)
    return nullcontext()


def _meant_by(given: str, registers: Sequence[Register]) -> str | None:
    """The recorded system whose place this one takes. It would report another's users as removed, and leave them."""
    names = {register.systems[user.owner]["name"] for register in registers for user in register.users.values()}
    if len(meant := names) > 1:
        meant = {name for name in names if name not in BUILT_IN and not Path(str(name).rpartition(":")[0]).is_file()}
    if len(meant) > 1:
        meant = {name for name in meant if name and Path(name).name == Path(given).name}
    if len(meant) != 1:
        raise InputError(
            f"these users are in several systems ({', '.join(sorted(map(str, names)))}), and it is not clear which "
            f"one {given} stands for. Put the class back in its file, and leave out --memory-system"
        )
    return cast(str | None, meant.pop())


def _removals(register: Register, given: Given, moved: Mapping[str | None, str]) -> Iterator[Removal]:
    for owner in dict.fromkeys(user.owner for user in register.users.values()):
        address = register.systems[owner]
        if address["name"] in _IN_THE_FOLDER:
            yield Removal(register, owner, None)
            continue
        try:
            yield Removal(register, owner, *_reached(moved.get(address["name"], address["name"]), address, given))
        except InputError as error:
            for user in register.owned_by(owner):
                register.update(user, cause=str(error))


def _reached(name: str | None, address: Mapping[str, Any], given: Given) -> tuple[SystemChoice, Model | None]:
    if not name:
        raise InputError("its class is not known to be in a file. Name it with --memory-system FILE.py:CLASS")
    if name in _IN_THE_FOLDER:
        raise InputError(f"they are not in {name}")
    system = find_system(name, {**address["options"], **given.options})
    if not system.answers_itself:
        return system, None
    if REDACTED in str(base_url := given.base_url or address["base_url"]):
        raise InputError("its server's address holds a credential, which was not stored. Give --model-base-url")
    # Inspect refuses a model with such an option, though a removal never calls the model.
    options = address["model_options"]
    stored = {name: value for name, value in options.items() if not (REDACTED in str(value) or identity_in(value))}
    model = open_model(address["model"], base_url, {**stored, **given.model_options})
    # Another deployment would answer that it has no such user.
    if (route := address.get("route")) and route != dict(routes_of(model)):
        headers = ", ".join(f"{name}: VALUE" for name in route)
        raise InputError(f"a header chose its deployment. Give the run's own, as -M 'default_headers={{{headers}}}'")
    return system, model
