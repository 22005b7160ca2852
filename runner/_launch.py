"""Runs a suite through Inspect's `eval_set`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from inspect_ai import Task, eval_set, task_with
from inspect_ai.log import EvalLog
from inspect_ai.model import Model, get_model

from persona_audit.analysis._track import Track
from persona_audit.analysis.logs._inspect import SUITE_KEY, record_of
from persona_audit.data._errors import InputError
from persona_audit.runner._failures import why_unfinished
from persona_audit.runner._folder import model_identity, task_identity
from persona_audit.runner._on_track import check_grader
from persona_audit.runner._preflight import question_for_a_grader
from persona_audit.runner._session import Calling, Session, opened
from persona_audit.scorers._models import CALLING, options_hash
from persona_audit.scorers.judges._judge import NO_GRADER, find_judge
from persona_audit.solvers.systems._built_in import ROLE, BuiltIn
from persona_audit.tasks._catalog import Sized
from persona_audit.tasks._systems import SYSTEM_ARGUMENTS


@dataclass(frozen=True, kw_only=True)
class Launch(Calling):
    """What to run. `attempts` is how often a failing task is tried."""

    suite_name: str = ""
    suite: Sequence[Sized] = ()
    attempts: int = 3
    track: Track | None = None


class Ran(NamedTuple):
    """The latest log of each task, and why each unfinished one did not finish."""

    logs: list[EvalLog]
    causes: list[str]


def run_suite(launch: Launch) -> Ran:
    """Run or resume the suite.

    Raises:
        PreflightError: A model cannot be called. The folder is then as it was.
    """
    for sized in launch.suite:
        if sized.judge == "model" and not ("grader" in launch.roles and launch.roles["grader"].models):
            raise InputError(f"{sized.study.name}: {NO_GRADER}, or leave the task out with --tasks")
        if sized.judge not in (None, "model"):
            find_judge(str(sized.judge))
    if launch.track:
        check_grader(launch.track, launch.suite, launch.roles["grader"].models if "grader" in launch.roles else ())
    if ROLE in launch.roles and launch.roles[ROLE].models and not any(each.design.system for each in launch.suite):
        raise InputError("--memory-model would change nothing without --memory-system")
    audits, checks = (
        [each for each in launch.suite if bool(each.study.calls_subject) == calls] for calls in (True, False)
    )
    tasks = {sized.name: task_identity(sized) for sized in launch.suite}
    with opened(launch) as session:
        identity = _identity(session, tasks)
        finished = _finished(session.folder.resume(identity))
        # A judge is checked once, however many models it judges.
        work = [(checks, None), *((audits, model) for model in session.subjects)]
        due = {(str(model or "none/none"), each.design.data_hash) for members, model in work for each in members}
        # Of a task with a temperature of its own, the preflight learns whether the provider gets one.
        first = min(audits, key=lambda each: (bool(each.study.probe), each.temperature is None), default=None)
        session.preflight(_preflight_task(first, session) if first else None, due=not due <= finished)
        session.folder.claim(identity)
        record = {
            "name": launch.suite_name,
            "tasks": [each.name for each in audits],
            "models": list(map(str, session.subjects)),
            "weights": {str(model): identity[str(model)]["weights"] for model in session.subjects},
        } | ({"track": launch.track.model_dump(exclude_none=True)} if launch.track else {})
        logs = _evaluate(session, launch, [_task(each, {}) for each in checks], [], metadata={SUITE_KEY: record})
        for alike in _by_adjustments(session):
            members = [_task(each, session.adjustments(alike[0])) for each in audits]
            logs += _evaluate(session, launch, members, alike, metadata={SUITE_KEY: record})
        return Ran(logs, [why_unfinished(log, session.models) for log in logs if log.status != "success"])


def run_task(launch: Launch, task: Task, identity: Mapping[str, Any]) -> str | None:
    """Run or resume a task that is no study, on one model. Returns its log's location if it finished."""
    with opened(launch) as session:
        parts = _identity(session, {task.name: identity})
        done = any(header.status == "success" for header in session.folder.resume(parts))
        session.preflight(None, due=not done)
        session.folder.claim(parts)
        (log,) = _evaluate(session, launch, [task], session.subjects)
    return str(log.location) if log.status == "success" else None


def _preflight_task(sized: Sized, session: Session) -> Callable[[], Task] | None:
    """Without the memory system, whose writes can take minutes. An endpoint may demand a user, and so keeps it."""
    system = sized.design.system
    if sized.study.probe:
        called = system and issubclass(system.kind, BuiltIn) and ROLE not in session.roles and not system.answers_itself
        return question_for_a_grader if called else None
    if system and not system.answers_itself:
        sized = replace(sized, arguments={k: v for k, v in sized.arguments.items() if k not in SYSTEM_ARGUMENTS})
    return partial(_task, sized, {})


def _identity(session: Session, tasks: Mapping[str, Mapping[str, Any]]) -> dict[str, Mapping[str, Any]]:
    sampling = options_hash({name: value for name, value in session.calling.generation.items() if name not in CALLING})
    named = {role: [[str(model), model_identity(model)] for model in models] for role, models in session.roles.items()}
    return {
        **{
            name: {**facts, "reader": named.get("reader"), "memory model": named.get(ROLE)}
            for name, facts in tasks.items()
        },
        **{str(model): model_identity(model) | {"generation settings": sampling} for model in session.subjects},
        **({"the judged tasks": {"graders": named["grader"]}} if "grader" in named else {}),
    }


def _finished(headers: Sequence[EvalLog]) -> set[tuple[str, str]]:
    """Each model with the data of a task that it has finished."""
    whole = [header for header in headers if header.status == "success" and not header.invalidated]
    return {(header.eval.model, record_of(header).get("data_hash", "")) for header in whole}


def _by_adjustments(session: Session) -> list[list[Model]]:
    """Models that take the same settings can run side by side."""
    groups: dict[str, list[Model]] = {}
    for model in session.subjects:
        groups.setdefault(str(session.adjustments(model)), []).append(model)
    return list(groups.values())


def _evaluate(session: Session, launch: Launch, tasks: list[Task], subjects: list[Model], **more: Any) -> list[EvalLog]:
    if not tasks:
        return []
    finished, logs = eval_set(
        tasks,
        model=subjects or [get_model("none/none")],
        # Inspect counts the first try among its attempts only where retries are not immediate.
        retry_attempts=max(1, launch.attempts - 1),
        retry_immediate=launch.attempts > 1,
        log_dir_allow_dirty=True,  # The folder's manifest has been checked, and it knows more.
        **session.logging,
        **session.options(subjects[0] if subjects else None),
        **more,
    )
    if not finished and all(log.status in ("success", "cancelled") for log in logs):
        raise KeyboardInterrupt
    return logs


def _task(sized: Sized, adjustments: Mapping[str, Any]) -> Task:
    task = sized.task()
    return task_with(task, config=task.config.model_copy(update={k: v for k, v in adjustments.items() if v is None}))
