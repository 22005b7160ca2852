"""The error for input that the user has to mend."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A wrong argument or file. The message names the cause."""


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Around imports of optional packages."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f'{feature} needs {error.name}. Run: pip install "persona-audit[{extra}]"') from None


class PreflightError(Exception):
    """A model cannot be called as it was named."""
