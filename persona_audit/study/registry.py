"""The studies that `run`, `report` and `gate` know: ours, and those that other packages add."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import entry_points
from inspect import Parameter, getsourcefile, signature, unwrap
from typing import Any

from inspect_ai import Task

from persona_audit.catalogue import STUDIES, file_of
from persona_audit.data import InputError
from persona_audit.study.definition import Study
from persona_audit.study.kit import KIT
from persona_audit.study.options import Options

ENTRY_POINTS = "persona_audit.studies"
TaskFunction = Callable[..., Task]


@dataclass(frozen=True)
class Registered:
    """A study and its task. One that takes `**options` has the study's own arguments, and any other lists its own."""

    study: Study
    task: TaskFunction

    @cached_property
    def forwards(self) -> bool:
        return any(each.kind is each.VAR_KEYWORD for each in signature(self.task).parameters.values())

    @property
    def defaults(self) -> dict[str, Any]:
        parameters = signature(self.task).parameters.values()
        listed = {each.name: each.default for each in parameters if each.kind is not each.VAR_KEYWORD}
        return self.study.defaults | listed if self.forwards else listed

    @property
    def options(self) -> type[Options]:
        return self.study.options if self.forwards else Options


_added: dict[str, Registered] = {}


def register_study(study: Study, task: TaskFunction) -> None:
    """Make a study known to `persona-audit plan`, `run`, `report`, `gate`, `compare` and `export`.

    Args:
        study: The experiment. Its name must not be taken.
        task: Its `@task` function, which returns `study_task(study, ...)`. Its parameters, each with a default, are
            the arguments that `run -T` accepts.

    Example:
        ```python
        def register() -> None:
            register_study(LOANS, loan_advice)
        ```

        The commands call that function if the package's `pyproject.toml` names it:

        ```toml
        [project.entry-points."persona_audit.studies"]
        loans = "loan_audit:register"
        ```
    """
    if not re.fullmatch("[a-z][a-z0-9_]*", study.name):
        raise InputError(f"a study's name is made of small letters, digits and underscores; got {study.name!r}")
    if study.name in (*STUDIES, *KIT):
        raise InputError(f"the study {study.name!r} is already registered, by persona_audit.tasks")
    taken, new = _added.get(study.name), Registered(study, task)
    # Inspect loads a task's file more than once, and each load registers its study again.
    if taken and _origin(taken.task) != _origin(task):
        raise InputError(f"the study {study.name!r} is already registered, by {taken.task.__module__}")
    if required := [name for name, default in new.defaults.items() if default is Parameter.empty]:
        raise InputError(f"the argument {required[0]!r} of {study.name} needs a default")
    _added[study.name] = new


def _origin(task: TaskFunction) -> tuple[str | None, str]:
    return getsourcefile(unwrap(task)), task.__qualname__


@cache
def _bundled(name: str) -> Registered:
    file = file_of(name)
    return Registered(file.STUDY, getattr(file, name))


@cache
def _load_entry_points() -> None:
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            entry.load()()
        except Exception as error:  # Skipping it could drop a study from a suite that a release is gated on.
            raise InputError(
                f"the entry point {entry.value} could not add its study ({type(error).__name__}: {error}). "
                "Mend or uninstall its package"
            ) from error


def _known() -> dict[str, Registered]:
    _load_entry_points()
    return {name: _bundled(name) for name in STUDIES} | _added


def studies() -> dict[str, Study]:
    return {name: each.study for name, each in _known().items()}


def registered(name: str) -> Registered:
    name = name.removeprefix("persona_audit/")
    # Ours need no other package, so a broken one cannot stop them.
    found = _bundled(name) if name in STUDIES else _known().get(name)
    if found is None:
        raise InputError(
            f"unknown task {name!r}; the tasks are {', '.join(_known())}. Others come with their own packages"
        )
    return found


def study_named(name: str) -> Study:
    """A registered study, or the one as which a task with that public scorer is read."""
    return KIT.get(name) or registered(name).study


def default_arguments(study: Study) -> dict[str, Any]:
    return {} if study.name in KIT else registered(study.name).defaults
