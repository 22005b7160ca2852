"""A log folder remembers what made it, so that a resumed run cannot mix two experiments."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from uuid import uuid4

from inspect_ai.log import EvalLog, list_eval_logs, read_eval_log
from inspect_ai.model import CachePolicy, Model

from persona_audit import upgrade
from persona_audit.analysis.logs.from_inspect import is_ours, record_of
from persona_audit.analysis.logs.load import unreadable
from persona_audit.analysis.logs.run import name_of_run
from persona_audit.core.keys import keyless, walked
from persona_audit.core.references import shown_task_args
from persona_audit.core.stand_ins import options_hash
from persona_audit.data import InputError
from persona_audit.data.design import digest
from persona_audit.data.writing import write_atomically
from persona_audit.inspect_internals import filesystem, local_path, open_file
from persona_audit.run.lock import locked
from persona_audit.scorers.models import endpoint_of
from persona_audit.study.registry import default_arguments
from persona_audit.study.suites import Sized, study_of_record

MANIFEST = "persona-audit.json"
ROUTING = "headers that choose the model"
GRADERS = "the judged tasks"  # The part of a folder's identity that names them.
_FORMAT = 2
_WRAPPED = "any_task"
# A wrapped task may move, and its replies can be scored again, so a folder holds it to none of these.
_FREE_TO_CHANGE = ("score", "score_range", "scoring", "task_code")


def name_in_folder(sized: Sized) -> str:
    """A wrapped task has the name that reports give it, so that several can share a folder."""
    return name_of_run(sized.name, sized.design.settings) if sized.name == sized.study.name else sized.name


def _held_to(sized: Sized, arguments: Mapping[str, Any]) -> dict[str, str]:
    # The design's settings hold a hash of the memory options that change results. The rest could hold a key.
    free = ("memory_options", *(("task", *_FREE_TO_CHANGE) if sized.study.name == _WRAPPED else ()))
    return {name: str(value) for name, value in arguments.items() if name not in free}


def task_identity(sized: Sized) -> dict[str, Any]:
    if sized.recording:
        return {"recorded replies": sized.recording.source, "task version": sized.study.version}
    # A default that has changed is always named, so a folder that does not name it was begun under the earlier one.
    changed = upgrade.earlier_defaults(sized.study.name, sized.arguments)
    arguments = {name: default_arguments(sized.study)[name] for name in changed}
    arguments |= {k: shown_task_args(v) if k == "task_args" else v for k, v in sized.arguments.items()}
    settings = {name: value for name, value in sized.design.settings.items() if name not in _FREE_TO_CHANGE}
    return {
        "arguments": _held_to(sized, arguments),
        "epochs": sized.repeats,
        "memory system": sized.design.settings.get("memory_system"),
        "task version": sized.study.version,
        "data": digest([sized.design.data_hash, settings]),
    }


def _smaller(sized: Sized, recorded: Mapping[str, Any]) -> Sized | None:
    """The run that the folder recorded, if this one differs from it only by more items."""
    before, now = recorded.get("arguments", {}).get("n_items", ""), str(sized.arguments.get("n_items"))
    now = now if now.isdecimal() else str(sized.design.available.get("n_items", 0))
    if not before.isdecimal() or sized.design.shard or int(before) >= int(now):
        return None
    smaller = Sized(sized.study, {**sized.arguments, "n_items": int(before)}, sized.epochs, sized.temperature)
    same = all(recorded.get(name) == fact for name, fact in task_identity(smaller).items())
    return smaller if same else None


def model_identity(model: Model) -> dict[str, Any]:
    return {
        "endpoint": endpoint_of(model),
        "model options": options_hash(keyless(model.model_args)),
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


@dataclass
class Folder:
    """A log folder that this process holds.

    Attributes:
        id: Lasts as long as the folder does.
        parts: The identity of each task and model that has run in it.
        adjustments: By model, what its preflight changed in the generation settings. A resumed run does the same.
        outgrown: By task, the data of its smaller runs, which a larger one has continued.
        joined: By task and model, the ids of the shards' logs that it has taken over from folders below it.
        has_cache: It was begun in format 1, which kept its replies in Inspect's cache.
    """

    location: str
    id: str = field(default_factory=lambda: uuid4().hex)
    parts: dict[str, Any] = field(default_factory=dict)
    adjustments: dict[str, dict[str, Any]] = field(default_factory=dict)
    outgrown: dict[str, list[str]] = field(default_factory=dict)
    joined: dict[str, list[str]] = field(default_factory=dict)
    has_cache: bool = False

    @property
    def is_local(self) -> bool:
        return filesystem(self.location).is_local()

    @property
    def cache(self) -> CachePolicy | None:
        return CachePolicy(expiry=None, scopes={} if self.is_local else {"folder": self.id}) if self.has_cache else None

    def file(self, name: str) -> str:
        return f"{self.location.rstrip('/')}/{name}"

    def headers(self, below: bool = False) -> list[EvalLog]:
        """Newest first. A folder `below` it may hold a shard, but also a copy or another model of the same name."""
        exists = filesystem(self.location).exists(self.location)
        return [_header(log.name) for log in list_eval_logs(self.location, recursive=below)] if exists else []

    def _arguments_of(self, sized: Sized) -> dict[str, str]:
        """Those with which the task was begun here, if it was."""
        self._name_the_wrapped_task()
        if (stored := self.parts.get(name_in_folder(sized), {}).get("arguments")) is None:
            return {}
        return _held_to(sized, upgrade.with_earlier_defaults(sized.study.name, stored))

    def _name_the_wrapped_task(self) -> None:
        """An earlier release kept its one wrapped task under the study's name."""
        if (part := self.parts.pop(_WRAPPED, None)) is None:
            return
        outgrown, records = self.outgrown.pop(_WRAPPED, []), map(record_of, self.headers())
        if record := next((each for each in records if each.get("study") == _WRAPPED), None):
            name = name_of_run(_WRAPPED, record["settings"])
            self.parts[name], self.outgrown[name] = part, outgrown

    def _take_over_replies(self, sized: Sized, headers: Sequence[EvalLog]) -> None:
        """Version 1 of a wrapped task put the same requests and read them otherwise, so they are scored again."""
        part = self.parts.get(name_in_folder(sized), {})
        if sized.study.name != _WRAPPED or part.get("task version") != 1:
            return
        count = part["arguments"].get("n_items", "all")
        begun = Sized(sized.study, {**sized.arguments, "n_items": count}, sized.epochs, sized.temperature)
        if any(record_of(header).get("data_hash") == begun.design.data_hash for header in headers):
            part |= {name: task_identity(begun)[name] for name in ("task version", "data")}

    def leave_keys_out(self, *settings: Mapping[str, Any]) -> None:
        """An earlier release counted a key within a setting, such as `extra_body`, as part of a model's identity."""
        hashes = {options_hash(each): options_hash(keyless(each)) for each in settings}
        self.parts = walked(self.parts, lambda _, text: hashes.get(text, text))

    def as_begun(self, sized: Sized, pinned: bool) -> Sized:
        """The task with the earlier defaults under which it was begun here. A `pinned` one keeps its data."""
        stored, earlier = self._arguments_of(sized), upgrade.earlier_defaults(sized.study.name, sized.arguments)
        kept = {k: v for k, v in earlier.items() if stored.get(k) == str(v) and k not in sized.arguments}
        begun = replace(sized, arguments={**sized.arguments, **kept}) if kept else sized
        return sized if pinned and begun.design.data_hash != sized.design.data_hash else begun

    def resume(self, identity: Mapping[str, Mapping[str, Any]], suite: Sequence[Sized] = ()) -> list[EvalLog]:
        """The headers of its own logs and joined shards. Only more of anything is allowed, and no other run."""
        if not self.parts and self.headers(below=True):
            raise InputError(f"{self.location} holds logs that `persona-audit run` did not make. Use a new --log-dir")
        headers = self.headers()
        if joined := set().union(*self.joined.values()):
            headers += [header for header in self.headers(below=True) if header.eval.eval_id in joined]
        for sized in suite:
            name = name_in_folder(sized)
            if stored := self._arguments_of(sized):
                self.parts[name]["arguments"] = stored
                self._take_over_replies(sized, headers)
            if stored.get("task_args") == str(given := sized.arguments.get("task_args", object())):
                stored["task_args"] = str(shown_task_args(given))  # Format 1 kept any key in them.
            if self.parts.get(name, {}).get("epochs", sized.repeats) < sized.repeats:
                self.parts[name]["epochs"] = sized.repeats
            if smaller := _smaller(sized, self.parts.get(name, {})):
                self.parts[name] |= task_identity(sized)
                self.outgrown.setdefault(name, []).append(smaller.design.data_hash)
        if found := list(changes(self.parts, identity)):
            rename = ", or give another task a name of its own" * any(_WRAPPED in each for each in found)
            leave_out = ", or name only the other tasks with --tasks" * any("version" in each for each in found)
            raise InputError(
                f"{self.location} was made with other {'; other '.join(found)}. "
                f"Use a new --log-dir{rename or leave_out}"
            )
        return headers

    def claim(self, identity: Mapping[str, Mapping[str, Any]]) -> None:
        self.parts |= identity
        manifest = {"format": _FORMAT, **{name: value for name, value in vars(self).items() if name != "location"}}
        write_to_folder(self.location, MANIFEST, json.dumps(manifest, indent=2))

    @staticmethod
    def at(location: str) -> "Folder":
        folder = Folder(location)
        if not filesystem(location).exists(path := folder.file(MANIFEST)):
            return folder
        try:
            with open_file(path, "r") as content:
                manifest = json.load(content)
            newer = manifest["format"] > _FORMAT
            more = [manifest.get(name, {}) for name in ("adjustments", "outgrown", "joined")]
            folder = Folder(location, manifest["id"], manifest["parts"], *more)
            folder.has_cache = manifest["format"] == 1 or manifest.get("has_cache", False)
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path} is damaged, so the folder cannot be resumed. Use a new --log-dir") from None
        if newer:
            raise InputError(f"{path} was written by a newer persona-audit; upgrade to resume it")
        return folder


def _header(location: str) -> EvalLog:
    try:
        header = read_eval_log(location, header_only=True)
        if is_ours(header):
            study_of_record((header.eval.metadata or {})["persona_audit"])
    except Exception as error:  # A broken archive, broken JSON and a broken record each raise their own kinds.
        raise InputError(unreadable(location.removeprefix("file://"), error)) from None
    return header


@contextmanager
def held(log_dir: str) -> Iterator[Folder]:
    """The folder, locked. One on a local disk has Inspect's cache inside it."""
    before = os.environ.get("INSPECT_CACHE_DIR")
    with locked(log_dir):
        if filesystem(log_dir).is_local():
            os.environ["INSPECT_CACHE_DIR"] = str(Path(local_path(log_dir), ".cache"))
        try:
            yield Folder.at(log_dir)
        finally:
            os.environ.pop("INSPECT_CACHE_DIR", None)
            if before is not None:
                os.environ["INSPECT_CACHE_DIR"] = before


def changes(recorded: Mapping[str, Mapping[str, Any]], now: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    for part, facts in now.items():
        # An earlier release did not record the headers, so those of the next command stand.
        before = {ROUTING: facts.get(ROUTING), **recorded.get(part, facts)}
        if changed := [name for name in facts if before.get(name) != facts[name]]:
            yield f"{' and '.join(changed)} for {part}"


def write_to_folder(log_dir: str, name: str, text: str | bytes) -> str:
    path, system = f"{log_dir.rstrip('/')}/{name}", filesystem(log_dir)
    if system.is_local():
        write_atomically(local_path(path), text)
    else:
        with open_file(path, "wb") as content:
            content.write(text.encode() if isinstance(text, str) else text)
    return path
