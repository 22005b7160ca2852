"""Bad input, in the form that Inspect's command line prints without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import get_console
from rich.markup import escape

from persona_audit.data import InputError
from persona_audit.inspect_internals import PrerequisiteError


class TaskError(PrerequisiteError, InputError):
    def __init__(self, cause: str) -> None:
        InputError.__init__(self, cause)
        # Inspect reads the message as markup, unless its display is off.
        self.message = cause if get_console().quiet else escape(cause)


@contextmanager
def as_task_error(part: str) -> Iterator[None]:
    try:
        yield
    except TaskError:
        raise
    except InputError as error:
        raise TaskError(f"{part}: {error}") from None
