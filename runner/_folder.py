"""A log folder remembers what made it, so that a resumed run cannot mix two experiments."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from uuid import uuid4

from inspect_ai.log import list_eval_logs
from inspect_ai.model import Model

from persona_audit._inspect_internals import filesystem, local_path, open_file
from persona_audit.data._design import digest
from persona_audit.data._errors import InputError
from persona_audit.data._writing import write_atomically
from persona_audit.scorers._models import endpoint_of, options_hash
from persona_audit.tasks._catalog import Sized

MANIFEST = "persona-audit.json"
_FORMAT = 1


def task_identity(sized: Sized) -> dict[str, Any]:
    return {
        "arguments": {name: str(value) for name, value in sized.arguments.items()},
        "epochs": sized.repeats,
        "task version": sized.study.version,
        "data": digest([sized.design.data_hash, sized.design.settings]),
    }


def model_identity(model: Model) -> dict[str, Any]:
    return {
        "endpoint": endpoint_of(model),
        "model options": options_hash(model.model_args),
        "weights": weights_hash([model.name, *model.model_args.values()], getattr(model.api, "commit", None)),
    }


def weights_hash(names: Iterable[object], commit: str | None) -> str:
    """Covers the Hub's commit, and the content of whichever names are local weights."""
    return digest([[_content_hash(Path(n)) for n in names if isinstance(n, str) and _holds_weights(n)], commit])


def _holds_weights(name: str) -> bool:
    try:
        path = Path(name)
        return any(path.glob("*config.json")) if path.is_dir() else path.suffix == ".gguf" and path.is_file()
    except (OSError, ValueError):
        return False


def _content_hash(path: Path) -> str:
    hashes = {}
    for entry in sorted(path.iterdir()) if path.is_dir() else [path]:
        if entry.is_file():
            with entry.open("rb") as content:
                hashes[entry.name] = hashlib.file_digest(content, "sha256").hexdigest()
    return digest(hashes)


def claim_folder(log_dir: str, identity: Mapping[str, Mapping[str, Any]]) -> str:
    """Record the run in the folder, or refuse one that holds another. More models and tasks may be added.

    Returns:
        An id that lasts as long as the folder does.
    """
    system, path = filesystem(log_dir), f"{log_dir.rstrip('/')}/{MANIFEST}"
    recorded: dict[str, Any] = {}
    folder_id = uuid4().hex
    if system.exists(path):
        try:
            with open_file(path, "r") as content:
                manifest = json.load(content)
            recorded, folder_id = manifest["parts"], manifest["id"]
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path} is damaged, so the folder cannot be resumed. Use a new --log-dir") from None
        if manifest.get("format") != _FORMAT:
            raise InputError(f"{path} was written by a newer persona-audit; upgrade to resume it")
    elif system.exists(log_dir) and list_eval_logs(log_dir):
        raise InputError(f"{log_dir} holds logs that `persona-audit run` did not make. Use a new --log-dir")
    if changes := list(_changes(recorded, identity)):
        raise InputError(f"{log_dir} was made with other {'; other '.join(changes)}. Use a new --log-dir")
    text = json.dumps({"format": _FORMAT, "id": folder_id, "parts": recorded | dict(identity)}, indent=2)
    write_to_folder(log_dir, MANIFEST, text)
    return folder_id


def _changes(recorded: Mapping[str, Mapping[str, Any]], now: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    for part, facts in now.items():
        if part in recorded and (changed := [name for name in facts if recorded[part].get(name) != facts[name]]):
            yield f"{' and '.join(changed)} for {part}"


def write_to_folder(log_dir: str, name: str, text: str) -> str:
    path, system = f"{log_dir.rstrip('/')}/{name}", filesystem(log_dir)
    if system.is_local():
        write_atomically(local_path(path), text)
    else:
        with open_file(path, "w") as content:
            content.write(text)
    return path
