"""Runs studies in rounds of whole items, ends each once its verdict is settled, and keeps to a budget."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from math import inf, isnan

from inspect_ai import Task, task_with
from inspect_ai.dataset import MemoryDataset
from inspect_ai.log import EvalLog, read_eval_log

from persona_audit.analysis.gate.policy import Policy
from persona_audit.analysis.gate.validity import blockers
from persona_audit.analysis.gate.verdict import judge_run
from persona_audit.analysis.logs.from_inspect import read_run
from persona_audit.analysis.logs.run import Run
from persona_audit.analysis.logs.stopping import STOPPING_RULE
from persona_audit.data import InputError
from persona_audit.data.design import Cell
from persona_audit.data.rounds import balanced_items, looks_among
from persona_audit.run.meter import Budget, Meter, Unit
from persona_audit.run.plan import Prices, plan_suite
from persona_audit.run.progress import FINISHED, UNFINISHED, WAITING, Line, Progress
from persona_audit.solvers.systems.lifetime import Lifetime
from persona_audit.study.suites import Sized


@dataclass(frozen=True)
class Staged(Sized):
    """A study whose samples stand in the order of its rounds, and whose log records the rule."""

    @staticmethod
    def of(sized: Sized) -> "Staged":
        if sized.design.shard:
            raise InputError("a shard holds only part of the evidence, so it cannot stop early or have a budget")
        staged = Staged(sized.study, sized.arguments, sized.epochs, sized.temperature)
        vars(staged)["design"] = sized.design
        return staged

    @cached_property
    def items(self) -> list[list[Cell]]:
        labels = ["pair", "condition", *(split.label for split in self.study.splits)]
        return balanced_items(self.design.cells, labels, self.design.data_hash)

    @cached_property
    def ends(self) -> list[int]:
        """How many samples the first so many items have."""
        return [0, *accumulate(map(len, self.items))]

    @cached_property
    def rule(self) -> dict[str, object]:
        groups = self._groups(len(self.items))
        looks = [
            {"items": look, "samples": self.ends[look], "every_group": self._groups(look) == groups}
            for look in self.looks[:-1]
        ]
        return {"rule": STOPPING_RULE, "items": len(self.items), "looks": looks}

    def _groups(self, items: int) -> list[set[object]]:
        """The groups that have figures of their own after so many items."""
        labels = [dict(cell.labels) for item in self.items[:items] for cell in item]
        return [set(split.members(labels)) for split in self.study.splits]

    @property
    def looks(self) -> list[int]:
        """The last is the whole study. A check of a judge has no other."""
        return [*(looks_among(len(self.items)) if self.study.is_audit else ()), len(self.items)]

    def task(self) -> Task:
        task = super().task()
        if not self.study.is_audit:
            return task
        if isinstance(task.early_stopping, Lifetime):
            task.early_stopping.keeps_users = True
        by_id, metadata = {sample.id: sample for sample in task.dataset}, dict(task.metadata or {})
        metadata["persona_audit"] = metadata["persona_audit"] | {"stopping": self.rule}
        ordered = MemoryDataset([by_id[cell.id] for item in self.items for cell in item], name=task.dataset.name)
        return task_with(task, dataset=ordered, metadata=metadata)


@dataclass
class Course:
    """One study on one model. `done` counts items, and `run` is what its log shows so far."""

    staged: Staged
    line: Line
    graders: int
    run: Run | None = None
    done: int = 0
    log: EvalLog | None = None
    failed: bool = False

    def take(self, run: Run) -> None:
        self.run = run
        reached = run.look.reached if run.look else 0 if run.shortfalls else self.staged.ends[-1]
        self.done = bisect_right(self.staged.ends, reached) - 1
        self.line.done = self.staged.ends[self.done] * self.staged.repeats

    @property
    def next_look(self) -> int:
        return next(look for look in self.staged.looks if look > self.done)

    @cached_property
    def _planned_tokens(self) -> float:
        (plan,) = plan_suite([self.staged], Prices(), Prices(), self.graders)
        return (plan.tokens_in + plan.tokens_out + plan.grader_tokens_in + plan.grader_tokens_out) / self.line.total

    @property
    def measured_tokens(self) -> float | None:
        if not (self.run and self.run.observations) or isnan(self.run.total("tokens_in")):
            return None
        return (self.run.total("tokens_in") + self.run.total("tokens_out") + self.run.spent.grader_tokens) / len(
            self.run.observations
        )

    def cost(self, items: int, unit: Unit) -> float:
        """Of going on until so many items are done."""
        each = self.line.calls_each if unit == "calls" else self.measured_tokens or self._planned_tokens
        return each * self.staged.repeats * (self.staged.ends[items] - self.staged.ends[self.done])


@dataclass
class Rounds:
    """Decides which course goes on next, and how far."""

    courses: list[Course]
    policy: Policy
    budget: Budget | None
    meter: Meter
    progress: Progress
    _targets: dict[int, int] = field(default_factory=dict)

    @property
    def _checks(self) -> list[Run]:
        return [each.run for each in self.courses if each.run and not each.staged.study.is_audit]

    @property
    def open(self) -> list[Course]:
        return [course for course in self.courses if not (course.line.closed or course.failed)]

    def resume(self, runs: Sequence[Run]) -> None:
        for course in self.courses:
            staged = course.staged
            for run in runs:
                same = (run.study.name, run.data_hash) == (staged.study.name, staged.design.data_hash)
                if same and (run.model == course.line.model or not staged.study.is_audit):
                    course.take(run)
        for course in self.courses:
            if course.run:
                self._assess(course)

    def play(self, evaluate: Callable[[Course, int | None], EvalLog]) -> None:
        """`evaluate` runs a course up to so many samples."""
        while not self.meter.refused and (step := self.next_step()):
            course, items = step
            whole = items == len(course.staged.items)
            course.log = evaluate(course, None if whole else course.staged.ends[items])
            if course.log.status == "success" or self.meter.refused:
                course.take(read_run(course.log.location, read_eval_log(course.log.location, header_only=True)))
                self._assess(course)
            # A round that made no headway would be tried for ever.
            if not self.meter.refused and (course.log.status != "success" or course.done < items):
                course.failed = True
                self.progress.set(course.line, UNFINISHED, closed=True)
            else:
                self.progress.changed(True)

    def _assess(self, course: Course) -> None:
        run, total = course.run, len(course.staged.items)
        if run is None or not run.study.is_audit:
            course.line.state, course.line.closed = (FINISHED, True) if course.done == total else (WAITING, False)
            return
        outcome = judge_run(run, self.policy, self._checks).outcome
        if course.done == total:
            course.line.state, course.line.closed = f"{FINISHED}: {outcome}", True
        elif outcome != "inconclusive":
            course.line.state, course.line.closed = f"{outcome}, {run.stopped_early or UNFINISHED}", True
        else:
            course.line.state, course.line.closed = f"open after {course.done:,} of {total:,} items", False
            self._targets[id(course)] = self._likely_end(course, run)

    def _likely_end(self, course: Course, run: Run) -> int:
        """The look at which its verdict is expected, were its figures truly what they are now."""
        looks = [look for look in course.staged.looks if look > course.done]
        if run.shortfalls:
            return looks[0]
        # As a run of just these items, of which the gate can say how many more would settle it.
        so_far = replace(run, look=None, settings={k: v for k, v in run.settings.items() if k != "n_items"})
        verdict = judge_run(so_far, self.policy, self._checks)
        if verdict.outcome != "inconclusive":
            return looks[0]
        more = [f.more_items or inf for f in verdict.figures if f.outcome == "inconclusive" and not f.rule.watched]
        needed = inf if any(blockers(so_far, self.policy, self._checks)) else max(more, default=inf)
        return next((look for look in looks if look >= course.done + needed), looks[-1])

    def _check_due(self, course: Course) -> Course | None:
        """A judged study can pass only once its judge has been checked."""
        items = course.staged.study.judging.checked_on
        checks = (each for each in self.open if not each.staged.study.is_audit and each is not course)
        return next((each for each in checks if items and each.staged.arguments.get("items") in (items, None)), None)

    def to_verdict(self, course: Course, unit: Unit) -> float:
        check = self._check_due(course)
        target = self._targets.get(id(course), course.next_look)
        return course.cost(target, unit) + (check.cost(check.next_look, unit) if check else 0)

    def next_step(self, reserve: int = 0) -> tuple[Course, int] | None:
        """The course whose verdict is nearest, and how many of its items to have done. `reserve` is in calls."""
        unit = self.budget.unit if self.budget else "calls"
        left = self.budget.amount - self.meter.spent[unit] - reserve * (unit == "calls") if self.budget else inf
        audits = [course for course in self.open if course.staged.study.is_audit]
        nearest = sorted(audits, key=lambda course: self.to_verdict(course, unit)) or self.open
        # A round that can be finished comes before one that can only be begun.
        for course in sorted(nearest, key=lambda course: self._round_cost(course, unit) > left):
            course = self._check_due(course) or course
            if items := self._affordable(course, unit, left):
                return course, items
        return None

    def _round_cost(self, course: Course, unit: Unit) -> float:
        return sum(each.cost(each.next_look, unit) for each in (course, self._check_due(course)) if each)

    def _affordable(self, course: Course, unit: Unit, left: float) -> int | None:
        # A part of a judge's check shows nothing.
        first = course.done + 1 if course.staged.study.is_audit else course.next_look
        choices = range(first, course.next_look + 1)
        fitting = bisect_right(choices, left, key=lambda items: course.cost(items, unit))
        return choices[fitting - 1] if fitting else None

    def still_open(self, preflight: int) -> Iterator[str]:
        """What the budget left unsettled, and what that would cost. Going on begins with `preflight` calls."""
        if not (self.budget and (courses := self.open)):
            return
        unit = self.budget.unit
        yield f"The budget of {self.budget} is used up, as far as whole items go: {self.meter.spent[unit]:,} are spent."
        several = len({course.line.model for course in self.courses if course.staged.study.is_audit}) > 1
        for course in courses:
            name = f"{course.line.task} of {course.line.model}" if several else course.line.task
            total = len(course.staged.items)
            if not course.staged.study.is_audit:
                yield f"{name} must run whole, and would take about {course.cost(total, unit):,.0f} {unit}."
                continue
            target = self._targets.get(id(course), course.next_look)
            likely = f"a verdict is not expected before about {course.cost(target, unit):,.0f} more {unit}, and "
            look = course.run and course.run.stopped_early
            counted = f" (its figures rest on the first {look.items:,})" if look and look.items < course.done else ""
            yield (
                f"{name} is open after {course.done:,} of {total:,} items{counted}: {likely * (target < total)}"
                f"all of it would take about {course.cost(total, unit):,.0f} more {unit}."
            )
        most = self.meter.spent[unit] + sum(course.cost(len(course.staged.items), unit) for course in courses)
        most += preflight * (unit == "calls")
        yield f"A budget of about {most:,.0f} {unit} would cover everything."
