"""Writes a file whole or not at all."""

import os
import tempfile
from pathlib import Path

from persona_audit.data.errors import InputError


def write_atomically(path: str | Path, content: str | bytes) -> None:
    """A reader sees the old file or the whole new one."""
    target = Path(path)
    # Half of a surrogate pair, which a cut reply can end in, has no UTF-8.
    data = content.encode(errors="replace") if isinstance(content, str) else content
    try:
        if target.exists() and not target.is_file():
            target.write_bytes(data)  # A pipe or a device cannot be replaced.
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as folder:
            draft = Path(folder) / target.name
            draft.write_bytes(data)
            os.replace(draft, target.resolve())
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror})") from None
