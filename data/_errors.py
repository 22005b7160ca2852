"""The error for input that the user has to mend."""


class InputError(ValueError):
    """A wrong argument or file. The message names the cause."""
