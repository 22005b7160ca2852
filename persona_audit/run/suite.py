"""Runs or resumes a suite in its folder."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from inspect_ai import Task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.log import EvalLog

from persona_audit.analysis.gate.verdict import judge_run
from persona_audit.analysis.logs.from_inspect import ORIGIN_KEY, SUITE_KEY, is_ours, read_run
from persona_audit.analysis.logs.from_recorded import as_stored, file_name
from persona_audit.analysis.logs.load import load
from persona_audit.analysis.logs.run import Logs
from persona_audit.core.figure import Observations
from persona_audit.core.groups import FRESH
from persona_audit.core.reply import Observation
from persona_audit.data import InputError
from persona_audit.data.errors import PreflightError
from persona_audit.inspect_internals import filesystem
from persona_audit.run._course import Course
from persona_audit.run._earlier import Earlier, is_alike
from persona_audit.run._failures import why_unfinished
from persona_audit.run._join import course_name, join_shards
from persona_audit.run._rounds import Staged
from persona_audit.run._schedule import Schedule
from persona_audit.run.folder import (
    Folder,
    held,
    name_in_folder,
    task_identity,
    write_to_folder,
)
from persona_audit.run.forget import Removal, forget
from persona_audit.run.launch import Launch, asks_the_model, has_a_grader, identity_of, preflight_task, ready
from persona_audit.run.loop import NO_MODEL, Job, evaluate, has_finished
from persona_audit.run.plan import calls_per_sample
from persona_audit.run.progress import FINISHED, FOLLOWING_UP, RUNNING, UNFINISHED, Line
from persona_audit.run.session import Session, opened
from persona_audit.run.themes import add_themes
from persona_audit.solvers.systems.lifetime import owner_of
from persona_audit.study.follow_up import is_fresh
from persona_audit.study.suites import without_a_grader, without_checks
from persona_audit.study.task import feed_of

_NO_LOOK_PAST_IT = " (a run in rounds cannot go past a missing sample, so leave out --stop-early and --budget)"
_IN_FILE_ORDER = (
    "goes on in the order of its file, as it began in this folder. Unless it takes all items, it may miss a category."
)


class Ran(NamedTuple):
    """The log of each task that is settled, why each that failed did so, and what a budget left open."""

    logs: list[EvalLog]
    causes: list[str]
    still_open: Sequence[str] = ()


def run_suite(launch: Launch) -> Ran:
    """Run or resume the suite.

    Raises:
        PreflightError: A model cannot be called. The folder has then only counted the attempt.
    """
    if not has_a_grader(launch) and any(sized.recording for sized in launch.suite):
        return _store_recordings(replace(launch, suite=without_a_grader(launch.suite)))
    planned, launch = {each.checked_on for each in launch.suite}, ready(launch)
    # A study may have lost its tools for these models, and with them all that it had to ask a grader.
    launch = replace(launch, suite=without_checks(launch.suite, planned - {each.checked_on for each in launch.suite}))
    folder = Folder.at(launch.log_dir)
    begun = [folder.as_begun(each, pinned=bool(launch.track)) for each in launch.suite]
    for given, kept in zip(launch.suite, begun, strict=True):
        if kept.arguments.get("order") != given.arguments.get("order"):
            launch.tell(f"{name_in_folder(kept)} {_IN_FILE_ORDER}")
    launch = replace(launch, suite=begun)
    if launch.stops_early:
        launch = replace(launch, suite=list(map(Staged.of, launch.suite)))
    with opened(launch) as session:
        return _Audit(launch, session).carry_out()


def _store_recordings(launch: Launch) -> Ran:
    """With no grader there is nothing to call, so no task runs."""
    identity = {name_in_folder(sized): task_identity(sized) for sized in launch.suite}
    recordings = [sized.recording for sized in launch.suite if sized.recording]
    suite = {"name": launch.suite_name, "tasks": list(identity), "models": [each.model for each in recordings]}
    with held(launch.log_dir) as folder:
        folder.resume(identity)
        folder.claim(identity)
        for recording in recordings:
            write_to_folder(launch.log_dir, file_name(recording), as_stored(recording, suite))
    return Ran([], [])


class _Audit:
    """A suite in its folder."""

    def __init__(self, launch: Launch, session: Session) -> None:
        self.launch, self.session, self.progress = launch, session, launch.progress
        self.identity = identity_of(session, {name_in_folder(sized): task_identity(sized) for sized in launch.suite})
        self.audits = [each for each in launch.suite if each.study.is_audit]
        graders = len(session.roles.get("grader", ()))
        calls = {name_in_folder(each): calls_per_sample(each, graders) for each in launch.suite}
        # A judge is checked once, however many models it judges.
        checks = [(each, None) for each in launch.suite if not each.study.is_audit]
        recorded = [(each, None) for each in self.audits if each.recording]
        work = [
            (sized, subject, sized.recording.model if sized.recording else str(subject or NO_MODEL))
            for sized, subject in (*checks, *recorded, *product(self.audits, session.subjects))
        ]
        join_shards(session, self.identity, [(sized, model) for sized, _, model in work], launch.stops_early)
        headers = session.resume(self.identity, launch.suite)
        self.courses = []
        for sized, subject, model in work:
            most_fresh = sized.follow_up.most_calls * sized.repeats
            name = name_in_folder(sized)
            line = Line(name, model, sized.samples, calls[name], most_fresh)
            outgrown = session.folder.outgrown.get(name, ())
            joined = session.folder.joined.get(course_name(sized, model), ())
            earlier = Earlier.among(headers, sized, model, outgrown, bool(graders), joined)
            self.courses.append(Course(sized, subject, line, earlier, graders))
            if earlier.otherwise_scored and not earlier.is_finished:
                self._score_again(self.courses[-1])
        self.schedule = (
            Schedule(self.courses, launch.policy, session.meter, self.progress) if launch.stops_early else None
        )
        finished = [course for course in self.courses if course.earlier.is_finished]
        needs_runs = self.schedule or any(course.sized.follow_up.most_calls for course in finished)
        logs = load(each.location for each in headers) if needs_runs and any(map(is_ours, headers)) else Logs()
        if self.schedule:
            self.schedule.resume([run for run in logs.runs if not (graders and run.is_ungraded)])
        for course in () if self.schedule else finished:
            own = [
                run
                for run in logs.runs
                if (run.model, run.data_hash) == (course.line.model, course.sized.design.data_hash)
                and is_alike(run.record, course.sized, "task_code")
            ]
            verdicts = (judge_run(run, launch.policy, logs.judge_checks) for run in own)
            if not any(course.has_a_follow_up_left(verdict, launch.policy) for verdict in verdicts):
                self._finish(course)

    def _score_again(self, course: Course) -> None:
        """The task runs once more, and the ledger answers for the model."""
        name = name_in_folder(course.sized)
        if course.sized.design.system and course.earlier.to_score_again - course.earlier.held:
            raise InputError(
                f"the solver or scorer of {name} has changed, and replies that went through a memory system cannot be "
                "scored anew. Restore it, or use a new --log-dir"
            )
        self.session.ledger.paid_for[course.id] = course.earlier.to_score_again
        self.launch.tell(f"The code of {name} has changed, so the stored replies of {course.subject} are scored again.")

    def _finish(self, course: Course) -> None:
        course.settled, course.line.done = True, course.line.total
        self.progress.set(course.line, FINISHED, closed=True)

    def carry_out(self) -> Ran:
        session, schedule = self.session, self.schedule
        due = [course for course in self.courses if not course.settled]
        if schedule and not schedule.can_go_on(preflight=len(session.models)):
            due = []
        due = self._preflight(due)
        session.folder.claim(self.identity)
        self.progress.may_stop = bool(schedule) or any(course.line.most_fresh for course in due)
        self.progress.start([course.line for course in self.courses], session.meter)
        session.keeper.will_go_on = lambda task_id: not any(each.settled for each in due if each.id == task_id)
        logs = dict(zip(due, evaluate(session, list(map(self._job, due))), strict=True))
        causes = [cause for course, log in logs.items() if (cause := self._ending(course, log))]
        self._remove_users()
        settled = [logs.get(course) or course.earlier.header for course in self.courses if course.settled]
        for course, log in zip((each for each in self.courses if each.settled), settled, strict=True):
            if log and is_ours(log) and course.sized.study.shown.themes and not course.sized.design.shard:
                add_themes(session, read_run(log.location, log))
        still_open = list(schedule.still_open(preflight=len(session.models))) if schedule else []
        return Ran(list(filter(None, settled)), causes, still_open)

    def _preflight(self, due: list[Course]) -> list[Course]:
        """Returns the courses that can begin."""
        first = {}
        # Of a task with a temperature of its own, the preflight learns whether the provider gets one.
        for course in sorted(due, key=lambda each: (not asks_the_model(each.sized), each.sized.temperature is None)):
            has_replies = len(course.earlier.to_score_again) >= course.sized.samples
            if course.subject and course.subject not in first and not has_replies:
                first[course.subject] = preflight_task(course.sized, self.session)
        try:
            self.session.preflight(first, due=bool(due))
        except PreflightError:
            if not self.session.meter.refused:
                raise
            return []
        return due

    def _job(self, course: Course) -> Job:
        launch, task = self.launch, course.sized.task()
        suite = {
            "name": launch.suite_name,
            "tasks": list(dict.fromkeys(map(name_in_folder, self.audits))),
            "models": list(dict.fromkeys(each.line.model for each in self.courses if each.is_audit))
            or list(map(str, self.session.subjects)),
            "weights": {str(model): self.identity[str(model)]["weights"] for model in self.session.subjects},
            "outgrown": self.session.folder.outgrown,
            "earlier": course.earlier.dates,
        } | ({"track": launch.track.model_dump(exclude_none=True)} if launch.track else {})
        if joined := self.session.folder.joined.get(course_name(course.sized, course.line.model)):
            suite["joined"] = joined
        task.metadata = {**(task.metadata or {}), SUITE_KEY: suite}
        task.metadata |= {ORIGIN_KEY: course.sized.recording.origin} if course.sized.recording else {}
        self._feed(course, task)
        return Job(task, course.subject, course.line.total, course.earlier.log)

    def _feed(self, course: Course, task: Task) -> None:
        """A run in rounds starts empty. Any other starts with its main design."""
        schedule, samples, feed = self.schedule, list(task.dataset), feed_of(task, course.sized.study)
        kept = Counter(name for name, _ in course.earlier.held)
        fed = {sample.id: sample for sample in samples if schedule and sample.id in kept}
        # Inspect needs no more than the id of a sample that it is to reuse.
        fed |= {name: Sample("", id=name) for name, n in kept.items() if is_fresh(name) and n == course.sized.repeats}

        async def next_round(_: Observations) -> Sequence[Sample] | None:
            wanted = await schedule.next_for(course, samples) if schedule else self._follow_up(course)
            fed.update({sample.id: sample for sample in wanted or ()})
            return wanted

        feed.next_round, feed.observe, feed.earlier = (
            next_round,
            partial(self._observe, course),
            lambda: list(fed.values()),
        )
        task.dataset = MemoryDataset([], name=task.dataset.name) if schedule else task.dataset

    def _follow_up(self, course: Course) -> list[Sample] | None:
        if len(course.observations) < course.line.total:
            return course.sized.later_samples(list(course.observations.values())) or None
        if fresh := course.fresh_samples(course.so_far(), self.launch.policy):
            self.progress.set(course.line, FOLLOWING_UP)
            return fresh
        self._finish(course)
        return None

    def _observe(self, course: Course, observation: Observation) -> None:
        if not observation:
            self.session.end_if_out_of_budget(course.id)
            return
        line, kept = course.line, course.fresh if FRESH in observation else course.observations
        kept[observation["sample"], observation["epoch"]] = observation
        line.done, line.fresh = max(line.done, len(course.observations)), len(course.fresh)
        if not line.closed:
            line.state = FOLLOWING_UP if FRESH in observation else RUNNING
            self.progress.changed(False)

    def _ending(self, course: Course, log: EvalLog) -> str | None:
        """Why it failed, if it did."""
        stopped = bool(self.schedule and self.schedule.ended_it(course))
        if stopped and log.status == "success" and not course.observations:
            filesystem(log.location).rm(log.location)  # The budget never reached it.
        if self.schedule and self.session.meter.refused and not course.line.closed:
            self.schedule.take_stock(course)
        # A wrapped task may allow for samples that fail, but a follow-up counts only whole.
        elif log.status == "success" and not self.schedule and (course.settled or course.line.state != FOLLOWING_UP):
            course.settled = True
            self.progress.set(course.line, FINISHED, closed=True)
        elif log.status != "success" or not (stopped or course.settled):
            course.settled = False
            self.progress.set(course.line, UNFINISHED, closed=True)
            return why_unfinished(log) + _NO_LOOK_PAST_IT * (log.status == "success" and not course.fresh)
        return None

    def _remove_users(self) -> None:
        """Of the studies that were settled outside their own task, or whose users could not be removed before."""
        keeper, removals = self.session.keeper, []
        for course in self.courses:
            if course.settled and (system := course.sized.design.system) and keeper.register.users:
                owner = owner_of(course.sized.task().name, course.line.model)
                if owner not in keeper.cleared:
                    headers = self.session.generation(course.subject).get("extra_headers")
                    removals.append(Removal(keeper.register, owner, system, course.subject, headers))
        forget(removals, self.session.model_roles)


def run_task(launch: Launch, task: Task, identity: Mapping[str, Any]) -> str | None:
    """Run or resume a task that is no study, on one model. Returns its log's location if it finished."""
    with opened(launch) as session:
        parts, (subject,) = identity_of(session, {task.name: identity}), session.subjects
        own = [header for header in session.resume(parts) if header.eval.model == str(subject)]
        job = Job.after(own, task, subject)
        session.preflight({}, due=not job.is_finished)
        session.folder.claim(parts)
        (log,) = [job.earlier] if job.is_finished else evaluate(session, [job])
    return str(log.location) if has_finished(log, job.size) else None
