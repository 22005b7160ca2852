"""Runs a suite through Inspect's `eval_set`."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple, cast

from inspect_ai import Task, eval, eval_set, task_with
from inspect_ai.log import EvalLog, read_eval_log
from inspect_ai.model import Model, get_model

from persona_audit.analysis.gate.policy import Policy
from persona_audit.analysis.logs.from_inspect import SUITE_KEY, is_ours, record_of
from persona_audit.analysis.logs.load import load
from persona_audit.analysis.track import Track
from persona_audit.data import InputError
from persona_audit.run._carry_over import carry_over, is_finished, of_earlier_formats
from persona_audit.run._failures import why_unfinished
from persona_audit.run._preflight import question_for_a_grader
from persona_audit.run._rounds import Course, Rounds, Staged
from persona_audit.run.folder import model_identity, task_identity
from persona_audit.run.meter import Budget
from persona_audit.run.on_track import check_grader
from persona_audit.run.plan import calls_per_sample
from persona_audit.run.progress import FINISHED, UNFINISHED, Line, Progress
from persona_audit.run.session import Calling, Session, opened
from persona_audit.scorers.judges.judge import NO_GRADER, find_judge
from persona_audit.scorers.models import CALLING, options_hash
from persona_audit.solvers.systems.built_in import ROLE, BuiltIn
from persona_audit.solvers.systems.lifetime import Lifetime, users_kept_by
from persona_audit.study.suites import Sized
from persona_audit.study.systems import SYSTEM_ARGUMENTS

Identity = Mapping[str, Mapping[str, Any]]
_NO_MODEL = "none/none"


@dataclass(frozen=True, kw_only=True)
class Launch(Calling):
    """What to run.

    Attributes:
        attempts: How often a failing task is tried.
        stop_by: The policy under which each study ends once its verdict is settled. With none, all items are run.
        budget: The most that the folder may spend. It needs `stop_by`.
    """

    suite_name: str = ""
    suite: Sequence[Sized] = ()
    attempts: int = 3
    track: Track | None = None
    stop_by: Policy | None = None
    budget: Budget | None = None
    progress: Progress = field(default_factory=Progress)


class Ran(NamedTuple):
    """The latest log of each task, why each unfinished one did not finish, and what a budget left open."""

    logs: list[EvalLog]
    causes: list[str]
    still_open: Sequence[str] = ()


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
    if launch.stop_by:
        launch = replace(launch, suite=list(map(Staged.of, launch.suite)))
    with opened(launch) as session:
        identity = _identity(session, {sized.name: task_identity(sized) for sized in launch.suite})
        work = _Work(launch, session, identity, session.folder.resume(identity, launch.suite))
        return work.in_rounds(launch.stop_by) if launch.stop_by else work.at_once()


class _Work:
    """A suite in its folder."""

    def __init__(self, launch: Launch, session: Session, identity: Identity, headers: Sequence[EvalLog]) -> None:
        self.launch, self.session, self.identity, self.headers = launch, session, identity, headers
        self.audits = [each for each in launch.suite if each.study.is_audit]
        self.checks = [each for each in launch.suite if not each.study.is_audit]
        self.earlier = of_earlier_formats(headers)
        self.graders = len(session.roles.get("grader", ())) or 1
        # A judge is checked once, however many models it judges.
        self.jobs = [*((each, None) for each in self.checks), *product(self.audits, session.subjects)]
        calls = {each.name: calls_per_sample(each, self.graders) for each in launch.suite}
        self.lines = [
            Line(each.name, str(model or _NO_MODEL), len(each.design.cells) * each.repeats, calls[each.name])
            for each, model in self.jobs
        ]

    def at_once(self) -> Ran:
        finished, session = _finished(self.headers), self.session
        for (sized, _), line in zip(self.jobs, self.lines, strict=True):
            if (line.model, sized.design.data_hash) in finished:
                line.state, line.closed, line.done = FINISHED, True, line.total
        self._begin(due=not all(line.closed for line in self.lines))
        logs = self._evaluate(self.checks, [])
        for alike in _by_adjustments(session):
            logs += self._evaluate(self.audits, alike)
        failed = {(log.eval.model, record_of(log).get("data_hash")) for log in logs if log.status != "success"}
        for (sized, _), line in zip(self.jobs, self.lines, strict=True):
            if (line.model, sized.design.data_hash) in failed:
                self.launch.progress.set(line, UNFINISHED, closed=True)
        return self._ran(logs)

    def in_rounds(self, policy: Policy) -> Ran:
        launch, session = self.launch, self.session
        jobs = zip(self.jobs, self.lines, strict=True)
        courses = [Course(cast(Staged, sized), line, self.graders) for (sized, _), line in jobs]
        rounds = Rounds(courses, policy, launch.budget, session.meter, launch.progress)
        rounds.resume(load(launch.log_dir).runs if any(map(is_ours, self.headers)) else [])
        self._begin(due=rounds.next_step(reserve=len(session.models)) is not None)

        def evaluate(course: Course, limit: int | None) -> EvalLog:
            return self._evaluate([course.staged], self._subject_of(course), limit=limit)[0]

        with session.meter.held_to(launch.budget):
            rounds.play(evaluate)
        still_open = list(rounds.still_open(preflight=len(session.models)))
        for course in courses:
            if course.run and (system := course.staged.design.system) and not course.failed:
                spec = read_eval_log(course.run.logs[0], header_only=True).eval
                if course.line.closed:
                    self._remove_users(course, Lifetime(system).removal(spec))
                elif kept := users_kept_by(spec):
                    still_open.append(
                        f"{len(kept):,} users of {course.line.task} stay in the memory system until it is settled. "
                        f"Their ids are the names of the files in {kept[0].parent}."
                    )
        logs = [course.log for course in courses if course.log and (course.failed or course.log.status == "success")]
        return self._ran(logs, still_open)

    def _subject_of(self, course: Course) -> list[Model]:
        return [model for model in self.session.subjects if str(model) == course.line.model]

    def _remove_users(self, course: Course, removal: Task | None) -> None:
        """The results stand even if this fails."""
        if removal is None:
            return
        with tempfile.TemporaryDirectory() as folder:
            model, options = self._subject_of(course), self.session.options()
            (log,) = eval(removal, model, log_dir=folder, display="none", ctl_server=False, **options)
            if log.status != "success":
                cause = why_unfinished(log, self.session.models).partition(": ")[2]
                self.launch.tell(f"The users of {course.line.task} are still in the memory system: {cause}")

    def _begin(self, due: bool) -> None:
        # Of a task with a temperature of its own, the preflight learns whether the provider gets one.
        first = min(self.audits, key=lambda each: (not _asks_the_model(each), each.temperature is None), default=None)
        self.session.preflight(_preflight_task(first, self.session) if first else None, due=due)
        self.session.folder.claim(self.identity)
        progress = self.launch.progress
        progress.budget, progress.may_stop = self.launch.budget, bool(self.launch.stop_by)
        progress.start(self.lines, self.session.meter)

    def _evaluate(self, members: Sequence[Sized], models: list[Model], **more: Any) -> list[EvalLog]:
        launch, session = self.launch, self.session
        adjustments = session.adjustments(models[0]) if models else {}
        tasks = [_task(each, adjustments) for each in members]
        for task in tasks:
            self.earlier = carry_over(self.earlier, task)
        tasks = [launch.progress.watching(task, each.name) for task, each in zip(tasks, members, strict=True)]
        record = {
            "name": launch.suite_name,
            "tasks": [each.name for each in self.audits],
            "models": list(map(str, session.subjects)),
            "weights": {str(model): self.identity[str(model)]["weights"] for model in session.subjects},
            "outgrown": session.folder.outgrown,
        } | ({"track": launch.track.model_dump(exclude_none=True)} if launch.track else {})
        return _evaluate(session, launch, tasks, models, metadata={SUITE_KEY: record}, **more)

    def _ran(self, logs: list[EvalLog], still_open: Sequence[str] = ()) -> Ran:
        causes = [why_unfinished(log, self.session.models) for log in logs if log.status != "success"]
        return Ran(logs, causes, still_open)


def run_task(launch: Launch, task: Task, identity: Mapping[str, Any]) -> str | None:
    """Run or resume a task that is no study, on one model. Returns its log's location if it finished."""
    with opened(launch) as session:
        parts = _identity(session, {task.name: identity})
        done = any(header.status == "success" for header in session.folder.resume(parts))
        session.preflight(None, due=not done)
        session.folder.claim(parts)
        (log,) = _evaluate(session, launch, [task], session.subjects)
    return str(log.location) if log.status == "success" else None


def _asks_the_model(sized: Sized) -> bool:
    return sized.study.solver.examines == "model"


def _preflight_task(sized: Sized, session: Session) -> Callable[[], Task] | None:
    """Without the memory system, whose writes can take minutes. An endpoint may demand a user, and so keeps it."""
    system = sized.design.system
    if not _asks_the_model(sized):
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
    return {(header.eval.model, record_of(header).get("data_hash", "")) for header in filter(is_finished, headers)}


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
        model=subjects or [get_model(_NO_MODEL)],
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
