"""All that we take from Inspect's private modules. Any folder that may import Inspect may import this.

tests/plugin/test_inspect_internals.py uses each name, and so fails when Inspect moves or changes one.
"""

import gc
from pathlib import Path

from inspect_ai._util.dotenv import init_dotenv
from inspect_ai._util.error import PrerequisiteError
from inspect_ai._util.file import file as open_file, filesystem
from inspect_ai._util.logger import warn_once
from inspect_ai._util.path import chdir_python
from inspect_ai._util.registry import RegistryInfo, registry_add, registry_has
from inspect_ai.model._cache import epoch as current_epoch

__all__ = [
    "PrerequisiteError",
    "RegistryInfo",
    "current_epoch",
    "filesystem",
    "init_dotenv",
    "launch_directory",
    "local_path",
    "open_file",
    "registry_add",
    "registry_has",
    "warn_once",
]


def local_path(location: str) -> str:
    """A location on this machine's disk, without any `file://`."""
    return str(filesystem(location).fs._strip_protocol(location))


def launch_directory() -> Path:
    """Where the user ran from.

    To load a task by file, Inspect moves to that file's folder, and keeps the way back only in the
    context manager that moved. $PWD is no substitute: it is stale when a program started Inspect.
    """
    here = Path.cwd()
    if any(here.glob("*.py")):
        for holder in gc.get_referrers(chdir_python):
            if isinstance(holder, chdir_python) and holder._old_cwd:
                return Path(holder._old_cwd[0])
    return here
