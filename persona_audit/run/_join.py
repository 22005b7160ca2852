"""Lets a run take over the shards that lie in folders below its own, once it is sure that they are all of that run.

Its count of calls starts from the shards' logs, which lack those of a kill, the preflight and a memory system.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from inspect_ai.log import EvalLog

from persona_audit.analysis.logs.from_inspect import model_of, record_of
from persona_audit.core.stand_ins import endpoint_hash
from persona_audit.data import InputError
from persona_audit.inspect_internals import filesystem, local_path
from persona_audit.run._earlier import is_alike
from persona_audit.run.folder import GRADERS, Folder, changes, name_in_folder
from persona_audit.run.lock import is_in_use, locked_below
from persona_audit.run.session import Session
from persona_audit.study.suites import Sized

Identity = Mapping[str, Mapping[str, Any]]
_SAME_COMMAND = "To join the shards, give the command that made them, without shard. Or use a new --log-dir"


def course_name(sized: Sized, model: str) -> str:
    return f"{name_in_folder(sized)} on {model}"


def join_shards(session: Session, identity: Identity, work: Sequence[tuple[Sized, str]], stops_early: bool) -> None:
    """Notes in the folder which logs each task and model goes on from. It calls no model, and changes no shard.

    Raises:
        InputError: A shard is running, missing, unfinished or of another run.
    """
    folder = session.folder
    if any(sized.design.shard for sized, _ in work):
        return
    # A shard that has only just begun has no log yet.
    _refuse_if_running([] if folder.parts else locked_below(folder.location))
    logs = _newest_shard_logs(folder)
    shards = {place: Folder.at(place) for place in sorted(set(map(_place, logs)))}
    _refuse_if_running(list(filter(is_in_use, shards)))
    taken = {log_id for ids in folder.joined.values() for log_id in ids}
    if not (new := [log for log in logs if log.eval.eval_id not in taken]):
        return
    if stops_early:
        raise InputError("the shards have already put every item, so join them without --stop-early and --budget")
    for shard in shards.values():
        _check_settings(shard, identity, _free_endpoints(session, shards.values()))
    for log in new:
        _check_wanted(log, work, session.calling.base_url)
    faults, joined = [], {}
    for sized, model in work:
        name, own = course_name(sized, model), [log for log in logs if _is_of(log, sized, model)]
        if own or name not in folder.joined:
            faults += [f"{name}: {fault}" for fault in _faults(own, sized)]
            joined[name] = [log.eval.eval_id for log in own]
    if faults:
        advice = "Run each shard to its end first. Tasks and models can be added once the shards are joined"
        raise InputError("\n".join([f"the shards in {folder.location} are not whole. {advice}", *faults]))
    folder.adjustments = _adjustments([folder, *shards.values()])
    folder.parts = {**identity, **folder.parts}
    folder.joined |= joined
    session.calling.tell(f"Joining {len(shards)} shards. Their finished samples are not paid for again.")


def _refuse_if_running(places: Sequence[str]) -> None:
    if places:
        raise InputError(f"a run is still under way in {', '.join(sorted(places))}. Join shards once all have ended")


def _plain(location: str) -> str:
    """Alike however a store or the user wrote it."""
    system = filesystem(location)
    return (local_path(location) if system.is_local() else system.fs.unstrip_protocol(local_path(location))).rstrip("/")


def _place(log: EvalLog) -> str:
    return _plain(log.location).rpartition("/")[0]


def _full_name(folder: Folder) -> str:
    return _plain(filesystem(folder.location).info(folder.location).name)


def _newest_shard_logs(folder: Folder) -> list[EvalLog]:
    """Of each task and model in each folder below this one."""
    newest = {}
    for log in sorted(folder.headers(below=True), key=lambda each: each.eval.created):
        if "shard" in (record := record_of(log)) and _place(log) != _full_name(folder):
            newest[_place(log), model_of(log), record["study"], record["settings"].get("task"), record["data_hash"]] = (
                log
            )
    return list(newest.values())


def _is_of(log: EvalLog, sized: Sized, model: str) -> bool:
    record = record_of(log)
    same_design = record["data_hash"] == sized.design.data_hash and is_alike(record, sized, "task_code")
    return same_design and model_of(log) == model


def _free_endpoints(session: Session, shards: Iterable[Folder]) -> set[str]:
    """The models that had a server on each node, named by the environment. One more such server will do for them."""
    seen = {(name, part.get("endpoint")) for shard in shards for name, part in shard.parts.items()}
    counts = Counter(name for name, _ in seen)
    return {str(model) for model in session.subjects if counts[str(model)] > 1}


def _check_settings(shard: Folder, identity: Identity, free_endpoints: set[str]) -> None:
    if not shard.parts:
        raise InputError(f"{shard.location} holds logs that `persona-audit run` did not make. Use a new --log-dir")
    ungraded: Identity = {GRADERS: {"graders": None}}  # So that a grader on one side alone is a change.
    recorded = {name: dict(part) for name, part in {**ungraded, **shard.parts}.items()}
    for name, part in recorded.items():
        if "arguments" in part:
            part["arguments"] = {key: value for key, value in part["arguments"].items() if key != "shard"}
        if name in free_endpoints:
            part["endpoint"] = identity[name]["endpoint"]
    if found := list(changes(recorded, {**ungraded, **identity})):
        raise InputError(f"{shard.location} was made with other {'; other '.join(found)}. {_SAME_COMMAND}")


def _check_wanted(log: EvalLog, work: Sequence[tuple[Sized, str]], base_url: str | None) -> None:
    study, model = record_of(log)["study"], model_of(log)
    wanted = next((sized for sized, subject in work if _is_of(log, sized, subject)), None)
    if wanted is None:
        raise InputError(f"{_place(log)} holds {study} on {model}, and this run has no such task. {_SAME_COMMAND}")
    if wanted.study.is_audit and endpoint_hash(log.eval.model_base_url) != endpoint_hash(base_url):
        raise InputError(f"{_place(log)} was made with another --model-base-url. {_SAME_COMMAND}")


def _faults(logs: Sequence[EvalLog], sized: Sized) -> Iterator[str]:
    counts = {record_of(log)["shard"]["of"] for log in logs}
    if len(counts) != 1:
        yield "its shards come from different splits" if counts else "no shard has run it"
        return
    (count,) = counts
    for index in range(1, count + 1):
        own = [log for log in logs if record_of(log)["shard"]["index"] == index]
        if len(own) != 1:
            yield f"shard {index}/{count} is {'there more than once' if own else 'missing'}"
        elif own[0].status != "success" or own[0].invalidated or (own[0].eval.config.epochs or 1) != sized.repeats:
            yield f"shard {index}/{count} is unfinished"


def _adjustments(folders: Sequence[Folder]) -> dict[str, dict[str, Any]]:
    """Fresh calls must be made as the shards' calls were."""
    agreed: dict[str, dict[str, Any]] = {}
    for folder in folders:
        for model, found in folder.adjustments.items():
            if agreed.setdefault(model, found) != found:
                raise InputError(
                    f"the preflight gave {model} other settings in {folder.location} than elsewhere: {found}, "
                    f"against {agreed[model]}. Run the shards in a new folder, with -G max_tokens=N for all"
                )
    return agreed
