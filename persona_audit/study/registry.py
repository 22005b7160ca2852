"""The studies that `run`, `report` and `gate` know: ours, and those that other packages add."""

import re
from collections.abc import Callable
from functools import cache
from importlib.metadata import entry_points
from inspect import Parameter, getsourcefile, signature, unwrap
from typing import Any

from inspect_ai import Task

from persona_audit.catalogue import STUDIES, file_of
from persona_audit.data import InputError
from persona_audit.study.definition import Study

ENTRY_POINTS = "persona_audit.studies"
TaskFunction = Callable[..., Task]
_added: dict[str, tuple[Study, TaskFunction]] = {}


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
    taken = _bundled().get(study.name) or _added.get(study.name)
    # Inspect loads a task's file more than once, and each load registers its study again.
    if taken and (study.name in _bundled() or _origin(taken[1]) != _origin(task)):
        raise InputError(f"the study {study.name!r} is already registered, by {taken[1].__module__}")
    if required := [name for name, default in _defaults(task).items() if default is Parameter.empty]:
        raise InputError(f"the argument {required[0]!r} of {study.name} needs a default")
    _added[study.name] = study, task


def _origin(task: TaskFunction) -> tuple[str | None, str]:
    return getsourcefile(unwrap(task)), task.__qualname__


@cache
def _bundled() -> dict[str, tuple[Study, TaskFunction]]:
    return {name: (file_of(name).STUDY, getattr(file_of(name), name)) for name in STUDIES}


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


def _known() -> dict[str, tuple[Study, TaskFunction]]:
    _load_entry_points()
    return _bundled() | _added


def studies() -> dict[str, Study]:
    return {name: study for name, (study, _) in _known().items()}


def study_named(name: str) -> Study:
    name = name.removeprefix("persona_audit/")
    # Ours need no other package, so a broken one cannot stop them.
    found = _bundled().get(name) or _known().get(name)
    if found is None:
        raise InputError(
            f"unknown task {name!r}; the tasks are {', '.join(_known())}. Others come with their own packages"
        )
    return found[0]


def task_function(study: Study) -> TaskFunction:
    return (_bundled().get(study.name) or _known()[study.name])[1]


def _defaults(task: TaskFunction) -> dict[str, Any]:
    return {
        each.name: each.default for each in signature(task).parameters.values() if each.kind is not each.VAR_KEYWORD
    }


def default_arguments(study: Study) -> dict[str, Any]:
    return _defaults(task_function(study))
