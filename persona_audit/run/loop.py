"""Runs all tasks of an audit in one call of Inspect's `eval`, each going on from what its folder holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import uuid4

from inspect_ai import Task, eval
from inspect_ai.log import (
    EvalConfig,
    EvalDataset,
    EvalLog,
    EvalSpec,
    list_eval_logs,
    read_eval_log_sample,
    read_eval_log_sample_summaries,
)
from inspect_ai.model import GenerateConfig, Model, get_model

from persona_audit.inspect_internals import filesystem, going_on_from
from persona_audit.run._failures import model_calls, uninterrupted
from persona_audit.run.session import Session

NO_MODEL = "none/none"
# `eval_set` wrote these, and they would go on listing the logs that later ones replace.
_INDEXES = ("logs.json", "eval-set.json")
_FEWEST_BUFFERED, _WRITES_OF_A_LOG = 10, 20


def new_log(created: str = "2000-01-01T00:00:00+00:00") -> EvalLog:
    """What a task goes on from that has not run. Inspect dates the task's own log after it."""
    task_id = uuid4().hex[:22]
    spec = EvalSpec(
        task_id=task_id, task="", model=NO_MODEL, created=created, dataset=EvalDataset(), config=EvalConfig()
    )
    return EvalLog(eval=spec, samples=[])


@dataclass(frozen=True)
class Job:
    """A task on a model, or on none if it calls only roles. `size` is the most samples that it may come to have."""

    task: Task
    subject: Model | None
    size: int
    earlier: EvalLog

    @staticmethod
    def after(headers: Sequence[EvalLog], task: Task, subject: Model | None) -> "Job":
        """It goes on from the newest of these logs."""
        earlier = max(headers, key=lambda header: header.eval.created, default=new_log())
        return Job(task, subject, len(task.dataset) * (task.epochs or 1), earlier)

    @property
    def id(self) -> str:
        return self.earlier.eval.task_id

    @property
    def is_finished(self) -> bool:
        return has_finished(self.earlier, self.size)


def has_finished(header: EvalLog, size: int) -> bool:
    whole = header.results is not None and header.results.completed_samples >= size
    return header.status == "success" and whole and not header.invalidated


def evaluate(session: Session, jobs: Sequence[Job]) -> list[EvalLog]:
    """The last log of each job."""
    if not jobs:
        return []
    nobody = get_model(NO_MODEL)
    for job in jobs:
        settings = session.generation(job.subject)
        unsent = {name: None for name, value in settings.items() if value is None}
        job.task.config = job.task.config.merge(GenerateConfig(**settings)).model_copy(update=unsent)
    try:
        logs = eval(
            [going_on_from(job.earlier, job.task, job.subject or nobody) for job in jobs],
            model=nobody,
            model_roles=session.model_roles,
            max_tasks=len(jobs),  # One may wait for another's verdict.
            task_retry_attempts=session.calling.attempts - 1,
            log_header_only=True,
            # Inspect goes by the samples that a task starts with, and would write a fed one's log after each.
            log_buffer=max(_FEWEST_BUFFERED, max(job.size for job in jobs) // _WRITES_OF_A_LOG),
            **session.logging,
        )
    finally:
        _remove_replaced(session, {job.id for job in jobs})
    by_id = {log.eval.task_id: log for log in uninterrupted(logs, len(jobs))}
    return [by_id[job.id] for job in jobs]


def _remove_replaced(session: Session, task_ids: set[str]) -> None:
    """Each attempt at a task writes a log. One goes only if the newest holds all that it does."""
    folder = session.folder
    system, logs = filesystem(folder.location), list_eval_logs(folder.location, recursive=False)
    for task_id in task_ids:
        own = sorted(log.name for log in logs if log.task_id == task_id)
        for older in own[:-1]:
            if _is_replaced(older, own[-1]):
                system.rm(older)
    for index in filter(system.exists, map(folder.file, _INDEXES)):
        system.rm(index)


def _is_replaced(older: str, newest: str) -> bool:
    """A failed sample can hold replies, which the next attempt may end without reaching."""
    reached = {(each.id, each.epoch): each for each in read_eval_log_sample_summaries(newest)}
    for sample in read_eval_log_sample_summaries(older):
        again = reached.get((sample.id, sample.epoch))
        if again and again.error is None:
            continue
        if sample.error is None:
            return False
        kept = _replies_in(newest, sample.id, sample.epoch) if again else 0
        if _replies_in(older, sample.id, sample.epoch) > kept:
            return False
    return True


def _replies_in(location: str, sample: str | int, epoch: int) -> int:
    calls = model_calls(read_eval_log_sample(location, sample, epoch))
    return sum(not (call.error or call.pending) for call in calls)


def finished_samples(location: str) -> set[tuple[str, int]]:
    return {(str(each.id), each.epoch) for each in read_eval_log_sample_summaries(location) if each.error is None}
