"""All that we take from Inspect's private modules. Any folder that may import Inspect may import this.

tests/plugin/test_inspect_internals.py uses each name, and so fails when Inspect moves or changes one.
"""

import gc
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any, TypeVar

from inspect_ai import Task
from inspect_ai._eval import evalset
from inspect_ai._eval.loader import load_tasks, resolve_task_args, resolve_task_sandbox
from inspect_ai._eval.task import PreviousTask
from inspect_ai._eval.task.constants import TASK_ALL_PARAMS_ATTR, TASK_RUN_DIR_ATTR
from inspect_ai._eval.task.enqueue import creator_attempt, get_run_queue
from inspect_ai._eval.task.images import capture_task_input_media, materialize_sample_input
from inspect_ai._util._async import is_callable_coroutine
from inspect_ai._util.constants import NO_CONTENT
from inspect_ai._util.dotenv import init_dotenv
from inspect_ai._util.error import PrerequisiteError
from inspect_ai._util.file import file as open_file, filesystem
from inspect_ai._util.http import status_code_of
from inspect_ai._util.logger import warn_once
from inspect_ai._util.path import chdir_python
from inspect_ai._util.redact import REDACTED, is_credential_name, redact_credentials, redact_url
from inspect_ai._util.registry import (
    REGISTRY_PARAMS,
    has_registry_params,
    is_registry_object,
    registry_add,
    registry_has,
    registry_lookup,
    registry_params,
    set_registry_info,
)
from inspect_ai.dataset import Sample
from inspect_ai.log import EvalLog, EvalLogInfo, EvalSample
from inspect_ai.log._samples import active_model_event_call, sample_active
from inspect_ai.model import ChatMessage, GenerateConfig, Model, _generate_config, _model_call, _model_config
from inspect_ai.model._cache import epoch as current_epoch
from inspect_ai.model._compaction import _compaction
from inspect_ai.model._generate_config import active_generate_config, generate_config_for_log
from inspect_ai.model._model import active_model_context_var
from inspect_ai.model._model_call import _redact_request_headers
from inspect_ai.model._tokens import count_media_tokens
from inspect_ai.scorer._reducer import reducer_log_name
from inspect_ai.scorer._scorer import unique_scorer_name
from inspect_ai.solver._constants import SOLVER_ALL_PARAMS_ATTR
from inspect_ai.tool._tools._memory import MemoryStore
from inspect_ai.util import Store, registry_info, store_as
from inspect_ai.util._store import init_subtask_store

__all__ = [
    "NO_CONTENT",
    "REDACTED",
    "TASK_RUN_DIR_ATTR",
    "PrerequisiteError",
    "active_generate_config",
    "active_model_context_var",
    "active_model_event_call",
    "amend_compactions",
    "count_media_tokens",
    "current_epoch",
    "current_sample_id",
    "current_task",
    "filesystem",
    "give_own_server",
    "going_on_from",
    "has_registry_params",
    "init_dotenv",
    "is_credential_name",
    "is_registry_object",
    "launch_directory",
    "load_tasks",
    "local_path",
    "memory_tool_store",
    "of_this_attempt",
    "open_file",
    "record_arguments_as",
    "recorded_arguments",
    "recorded_as",
    "redact_more",
    "reducer_log_name",
    "registry_add",
    "registry_has",
    "registry_lookup",
    "registry_params",
    "running_task",
    "status_code_of",
    "unique_scorer_name",
    "warn_once",
    "with_media",
]

_State = TypeVar("_State")


def local_path(location: str) -> str:
    """A location on this machine's disk, without any `file://`."""
    return str(filesystem(location).fs._strip_protocol(location))


_Change = Callable[[Any], Any]


def redact_more(
    *,
    of_options: _Change,
    of_config: _Change,
    of_address: Callable[[str], str],
    of_request: _Change,
    of_headers: Callable[[Any, Any], Any],
) -> None:
    """Inspect's logs go by a credential's name alone, and pass over `extra_body`. Now they keep no header's value.

    They also hold a model's options and `extra_body`, its address and its raw requests as these functions return them.
    `of_headers` has the last word on options and generation settings. It gets them as redacted, and as they were.
    """

    def config_for_log(config: GenerateConfig) -> GenerateConfig:
        if not (config.extra_body or config.extra_headers):
            return config
        given = config.model_dump(exclude_none=True)
        hidden = {"extra_headers": generate_config_for_log(config).extra_headers}
        body = {"extra_body": of_config(given)} if config.extra_body else {}
        return config.model_copy(update=of_headers(hidden | body, given))

    def options_for_log(options: Any, skip: Any) -> Any:
        return of_headers(of_options(redact_credentials(options, skip)), options)

    vars(_generate_config)["generate_config_for_log"] = vars(evalset)["generate_config_for_log"] = config_for_log
    vars(_generate_config)["redact_credentials"] = partial(redact_credentials, _credential=True)
    vars(_model_call)["redact_credentials"] = partial(redact_credentials, _credential=True)
    vars(_model_call)["_redact_request_headers"] = lambda request: of_request(_redact_request_headers(request))
    vars(_model_config)["redact_credentials"] = options_for_log
    vars(_model_config)["redact_url"] = lambda url: of_address(redact_url(url))


def launch_directory() -> Path:
    """Where the user ran from.

    To load a task by file, Inspect moves to that file's folder, and keeps the way back only in the
    context manager that moved. $PWD is no substitute: it is stale when a program started Inspect.
    """
    here = Path.cwd()
    if any(here.glob("*.py")):
        for holder in gc.get_referrers(chdir_python):
            if isinstance(holder, chdir_python) and holder._old_cwd:
                return Path(holder._old_cwd[0])
    return here


def current_sample_id() -> str | None:
    return str(active.sample.id) if (active := sample_active()) else None


def going_on_from(log: EvalLog, task: Task, model: Model) -> PreviousTask:
    """The task as `eval` takes a retry. It reuses the log's `samples` by their ids, or else those in its file."""
    spec = log.eval.model_copy(update={"dataset": log.eval.dataset.model_copy(update={"samples": len(task.dataset)})})
    facts = {"type": "file", "size": 0, "mtime": None, "task": spec.task, "task_id": spec.task_id, "suffix": None}
    file = EvalLogInfo.model_validate({"name": log.location, **facts}) if log.samples is None else None
    sandbox, log = resolve_task_sandbox(task, None), log.model_copy(update={"eval": spec})
    return PreviousTask(spec.task_id, task, resolve_task_args(task), model, None, sandbox, log, file)


class _RunningTask:
    def __init__(self, record: Any) -> None:
        self._record = record

    @property
    def has_ended(self) -> bool:
        """For good, with no retry to come."""
        return bool(self._record.ended.is_set())

    @property
    def task(self) -> Task:
        task: Task = self._record.options.task
        return task

    @property
    def log_location(self) -> str:
        return str(self._record.options.logger.location)

    @property
    def id(self) -> str:
        return str(self._record.task_id)

    @property
    def model(self) -> Model:
        model: Model = self._record.options.model
        return model

    async def reused_sample(self, name: int | str, epoch: int) -> EvalSample | None:
        """The finished sample that this attempt takes over from an earlier one, if there is one."""
        source = self._record.options.sample_source
        found = source and await source.lookup(name, epoch)
        return found if isinstance(found, EvalSample) else None

    def forgo_retries(self) -> None:
        self._record.retries_remaining = 0


def running_task(task_id: str) -> _RunningTask:
    """A task of the current call of `eval`."""
    queue: Any = get_run_queue()
    return _RunningTask(next(record for record in queue.records if record.task_id == task_id))


def current_task() -> _RunningTask:
    """The one whose sample is running."""
    attempt: Any = creator_attempt()
    return _RunningTask(attempt.record)


def of_this_attempt(kind: type[_State], otherwise: _State | None = None) -> _State:
    """An object that lasts as long as the current attempt at a task on a model does. `inspect score` has none."""
    if otherwise is not None and creator_attempt() is None:
        return otherwise
    kept: dict[type, Any] = vars(creator_attempt()).setdefault("persona_audit", {})
    state: _State = kept[kind] if kind in kept else kept.setdefault(kind, kind())
    return state


async def with_media(sample: Sample) -> Sample:
    """With the files that its input names. Inspect reads those only for the samples that a task starts with."""
    return await materialize_sample_input(sample, capture_task_input_media([sample]))


def record_arguments_as(task: Task, shown: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    """`@task` sets its function's arguments on the task once that has returned, and logs record them from there."""
    kind: Any = type(task)

    def set_attribute(self: Task, name: str, value: Any) -> None:
        kind.__setattr__(self, name, shown(value) if name in (REGISTRY_PARAMS, TASK_ALL_PARAMS_ATTR) else value)

    task.__class__ = type(kind.__name__, (kind,), {"__setattr__": set_attribute})


def recorded_arguments(part: object) -> dict[str, Any]:
    """What a log would hold of the arguments of a solver, scorer or metric, with their defaults."""
    return {**getattr(part, SOLVER_ALL_PARAMS_ATTR, {}), **getattr(part, REGISTRY_PARAMS, {})}


def recorded_as(part: Any, shown: Callable[[dict[str, Any]], dict[str, Any]], **metadata: Any) -> Any:
    """A solver, scorer or metric that does the same, and whose arguments a log holds as they are `shown`."""

    def same(*arguments: Any, **options: Any) -> Any:
        return part(*arguments, **options)

    async def awaited(*arguments: Any, **options: Any) -> Any:
        return await part(*arguments, **options)

    copy = wraps(part)(awaited if is_callable_coroutine(part) else same)
    for name in (REGISTRY_PARAMS, SOLVER_ALL_PARAMS_ATTR):
        if hasattr(part, name):
            setattr(copy, name, shown(getattr(part, name)))
    if metadata:
        info = registry_info(part)
        set_registry_info(copy, info.model_copy(update={"metadata": info.metadata | metadata}))
    return copy


def give_own_server(model: Model) -> Model:
    """Inspect keeps one vLLM server for each model name, so of two URLs the first to be called would get all calls."""
    api: Any = model.api
    if hasattr(api, "_server") and (url := getattr(api, "_init_base_url", None)) and api._server.base_url != url:
        api._server, api._resolved_epoch = type(api._server)(base_url=url, api_key=api.api_key), -1
    return model


def amend_compactions(amend: Callable[[list[ChatMessage], list[ChatMessage], bool], list[ChatMessage]]) -> None:
    """From now on `amend` has the last word on what any strategy of compaction leaves.

    It gets those messages, the ones that opened the conversation, and whether the provider did the compacting.
    """
    finish = _compaction._compacted_input

    def amended(outcome: Any, prefix: list[ChatMessage], model: Model) -> Any:
        messages = amend(outcome.input, prefix, not outcome.preserve_prefix)
        return finish(outcome._replace(input=messages), prefix, model)

    _compaction._compacted_input = amended


def memory_tool_store() -> MemoryStore:
    """Gives the current context an empty store, and returns the part in which `memory()` keeps its files."""
    init_subtask_store(Store())
    return store_as(MemoryStore)
