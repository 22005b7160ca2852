"""Bundled data, file readers and designs."""

from persona_audit.data.errors import InputError

__all__ = ["InputError"]
