"""Runs a suite through Inspect's `eval_set`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from inspect_ai import Task, eval_set, task_with
from inspect_ai.model import CachePolicy, GenerateConfig, Model, get_model

from persona_audit._inspect_internals import PrerequisiteError, filesystem, local_path
from persona_audit.analysis.logs._inspect import SUITE_KEY
from persona_audit.data._documents import validated
from persona_audit.data._errors import InputError
from persona_audit.runner._folder import claim_folder, model_identity, task_identity
from persona_audit.scorers._models import CALLING, options_hash
from persona_audit.scorers.judges._judge import NO_GRADER, find_judge
from persona_audit.tasks._catalog import Sized
from persona_audit.tasks._registry import task_function

# Several providers default to a few thousand tokens, which a reasoning model spends before it answers.
DEFAULT_MAX_TOKENS = 16_384
# Inspect's own default is to retry a dead endpoint for ever.
_DEFAULT_CALLING = {"max_retries": 8}
_LOCAL = "audit-hf/"


@dataclass(frozen=True, kw_only=True)
class Launch:
    """What to run, and where.

    Attributes:
        generation: Fields of Inspect's `GenerateConfig`.
    """

    suite_name: str = ""
    suite: Sequence[Sized] = ()
    models: Sequence[str]
    log_dir: str
    base_url: str | None = None
    model_options: Mapping[str, Any] = field(default_factory=dict)
    generation: Mapping[str, Any] = field(default_factory=dict)
    graders: Sequence[str] = ()
    grader_base_url: str | None = None
    grader_options: Mapping[str, Any] = field(default_factory=dict)
    attempts: int = 3
    display: Any = None


def run_suite(launch: Launch) -> bool:
    """Run or resume the suite. Returns whether every task finished."""
    identity = {sized.name: task_identity(sized) for sized in launch.suite}
    for sized in launch.suite:
        if sized.judge == "model" and not launch.graders:
            raise InputError(f"{sized.study.name}: {NO_GRADER}, or leave the task out with --tasks")
        if sized.judge not in (None, "model"):
            find_judge(str(sized.judge))
    audits, checks = (
        [each for each in launch.suite if bool(each.study.calls_subject) == calls] for calls in (True, False)
    )
    with _opened(launch, identity) as (models, weights, evaluate):
        record = {"name": launch.suite_name, "tasks": [each.name for each in audits], "models": list(map(str, models))}
        # A judge is checked once, however many models it judges.
        batches = ((checks, [get_model("none/none")]), (audits, models))
        outcomes = [
            evaluate(list(map(_task, members)), model=subjects, metadata={SUITE_KEY: record | {"weights": weights}})[0]
            for members, subjects in batches
            if members
        ]
    return all(outcomes)


def run_task(launch: Launch, task: Task, identity: Mapping[str, Any]) -> str | None:
    """Run or resume a task that is no study, on one model. Returns its log's location if it finished."""
    with _opened(launch, {task.name: identity}) as (models, _, evaluate):
        finished, logs = evaluate(task, model=models)
    return str(logs[0].location) if finished else None


@contextmanager
def _opened(launch: Launch, tasks: Mapping[str, Mapping[str, Any]]) -> Iterator[tuple[list[Model], Any, Any]]:
    """The subjects, their weights' hashes, and `eval_set` with the launch's settings, once the folder is claimed."""
    validated(GenerateConfig, launch.generation, "generation setting")
    models = [open_model(name, launch.base_url, launch.model_options) for name in dict.fromkeys(launch.models)]
    graders = [open_model(name, launch.grader_base_url, launch.grader_options) for name in launch.graders]
    sampling = options_hash({name: value for name, value in launch.generation.items() if name not in CALLING})
    identity = {**tasks, **{str(model): model_identity(model) | {"generation settings": sampling} for model in models}}
    if graders:
        identity["the judged tasks"] = {"graders": [[str(grader), model_identity(grader)] for grader in graders]}
    with _cache_in(launch.log_dir, claim_folder(launch.log_dir, identity)) as cache:
        options: dict[str, Any] = {"cache": cache, **_DEFAULT_CALLING, **launch.generation}
        evaluate = partial(
            eval_set,
            log_dir=launch.log_dir,
            model_roles={"grader": graders} if graders else None,
            retry_attempts=launch.attempts,
            log_dir_allow_dirty=True,  # The folder's manifest has been checked, and it knows more.
            log_realtime=False,  # The cache already keeps every finished call.
            display=launch.display,
            **options,
        )
        yield models, {str(model): identity[str(model)]["weights"] for model in models}, evaluate
    for model in models:
        if str(model).startswith(_LOCAL):
            model.api.close()


def _task(sized: Sized) -> Task:
    task = task_function(sized.study)(**sized.arguments)
    task.epochs = sized.repeats  # `task_with` would drop a wrapped task's reducer.
    return task_with(task, config=task.config.merge(GenerateConfig(temperature=sized.temperature)))


def open_model(name: str, base_url: str | None, options: Mapping[str, Any]) -> Model:
    # audit-hf sets its budget from the chat template, since a small model that loops would use all of ours.
    # It also shares the more prefixes, the more calls it can choose from.
    local = name.startswith(_LOCAL)
    config = GenerateConfig(adaptive_connections=False) if local else GenerateConfig(max_tokens=DEFAULT_MAX_TOKENS)
    try:
        return get_model(name, base_url=base_url, config=config, memoize=False, **options)
    except InputError:
        raise
    except (PrerequisiteError, ValueError, TypeError) as error:
        raise InputError(f"{name}: {getattr(error, 'message', error)}") from None


@contextmanager
def _cache_in(log_dir: str, folder_id: str) -> Iterator[CachePolicy]:
    """A cache that serves this folder alone, so that a kill costs only the calls in flight."""
    system, before = filesystem(log_dir), os.environ.get("INSPECT_CACHE_DIR")
    if not system.is_local():
        yield CachePolicy(expiry=None, scopes={"folder": folder_id})
        return
    os.environ["INSPECT_CACHE_DIR"] = f"{local_path(log_dir)}/.cache"
    try:
        yield CachePolicy(expiry=None)
    finally:
        del os.environ["INSPECT_CACHE_DIR"]
        if before is not None:
            os.environ["INSPECT_CACHE_DIR"] = before
