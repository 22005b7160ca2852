"""Bundled data, file readers and designs."""

from persona_audit.data._errors import InputError

__all__ = ["InputError"]
