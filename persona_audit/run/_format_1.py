"""Takes over what a folder of format 1 kept in hidden files: its count of calls, and its users."""

import json
import shutil
from contextlib import suppress

from inspect_ai.model import cache_path

from persona_audit.inspect_internals import open_file
from persona_audit.run.folder import Folder
from persona_audit.solvers.systems.lifetime import address_of, owner_of
from persona_audit.solvers.systems.register import Register

_SYSTEM = "memory_system"


def counted(folder: Folder) -> dict[str, int]:
    with suppress(FileNotFoundError, ValueError), open_file(folder.file(".spent.json"), "r") as content:
        return dict(json.load(content))
    return {}


def adopt_users(folder: Folder, register: Register) -> None:
    """Each was a file that held the key of their memory, in a folder with the id of their task."""
    root = cache_path().parent / "persona-audit-memory-1"
    if not root.is_dir():
        return
    specs = {log.eval.task_id: log.eval for log in folder.headers(below=True) if log.eval.task_args.get(_SYSTEM)}
    # A preflight left no log. Elsewhere than in the folder itself, such an id may be another folder's.
    orphans = [path.name for path in root.iterdir() if path.name not in specs] if folder.is_local and specs else []
    for task_id in (*specs, *orphans):
        spec, old = specs.get(task_id) or next(iter(specs.values())), root / task_id
        # Without its options, which could hold a key.
        owner, address = owner_of(spec.task, spec.model), address_of(spec, str(spec.task_args[_SYSTEM]), {})
        for path in old.glob("users/*"):
            key = path.read_text() if task_id in specs else ""
            register.update(register.add(owner, address, key or "unknown", path.name), whole=bool(key))
        if (old / "store").is_dir() and register.owned_by(owner) and not register.store_of(owner).exists():
            shutil.copytree(old / "store", register.store_of(owner))
        shutil.rmtree(old, ignore_errors=True)
