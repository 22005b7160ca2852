"""Which study goes on next and how far, so that each ends once its verdict is settled and a budget is kept."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import inf

import anyio
from inspect_ai.dataset import Sample

from persona_audit.analysis.gate.policy import Policy
from persona_audit.analysis.gate.validity import blockers
from persona_audit.analysis.gate.verdict import judge_run
from persona_audit.analysis.logs.run import Run
from persona_audit.inspect_internals import running_task
from persona_audit.run._course import Course
from persona_audit.run._earlier import is_alike
from persona_audit.run.meter import Meter, Unit
from persona_audit.run.progress import FINISHED, FOLLOWING_UP, UNFINISHED, WAITING, Progress

_PAUSE = 0.05


@dataclass
class Schedule:
    """All studies run side by side while the budget covers them all. Otherwise the nearest verdict goes first."""

    courses: list[Course]
    policy: Policy
    meter: Meter
    progress: Progress
    _targets: dict[Course, int] = field(default_factory=dict)
    _fresh: dict[Course, list[Sample]] = field(default_factory=dict)
    _idle: set[Course] = field(default_factory=set)

    @property
    def open(self) -> list[Course]:
        return [course for course in self.courses if not course.line.closed]

    @property
    def _checks(self) -> list[Run]:
        return [each.run for each in self.courses if each.run and not each.is_audit]

    @property
    def _unit(self) -> Unit:
        return self.meter.budget.unit if self.meter.budget else "calls"

    @property
    def _left(self) -> float:
        return self.meter.budget.amount - self.meter.spent[self._unit] if self.meter.budget else inf

    def resume(self, runs: Sequence[Run]) -> None:
        for course in self.courses:
            staged = course.staged
            for run in runs:
                if not is_alike(run.record, staged, "task_code") or (
                    course.is_audit and run.model != course.line.model
                ):
                    continue
                # A log that has all samples and no proper end has only to be written again.
                same = run.data_hash == staged.design.data_hash and run.settings.get("epochs", 1) >= staged.repeats
                if same and not course.earlier.overruled and not (run.faults and len(run.samples) >= staged.samples):
                    course.take(run)
                family = [run, *run.abandoned, *run.replaced] if course.is_audit else []
                course.smaller += [each for each in family if each.data_hash != staged.design.data_hash]
        for course in self.courses:
            self._assess(course)

    def take_stock(self, course: Course) -> None:
        if course.observations and not course.settled:
            course.take(course.so_far())
            self._assess(course)
            if course.settled and not course.is_audit:
                for judged in self.open:
                    if judged in self._idle or not judged.observations:  # Any other is in the middle of a round.
                        self._assess(judged)
            self.progress.changed(True)

    async def next_for(self, course: Course, samples: Sequence[Sample]) -> Sequence[Sample] | None:
        """The course's `samples` up to the end of its next round, or fresh ones. It waits for its turn."""
        self.take_stock(course)
        self._idle.add(course)
        while not (self._fresh.get(course) or course.line.closed or self.meter.refused):
            if items := self._granted(course):
                self._idle.remove(course)
                return samples[: course.staged.ends[items]]
            if self._idle.issuperset(self.open) and self._next_step(self._left) is None:
                break
            await anyio.sleep(_PAUSE)
        # They are fed even once the budget is used up, since a log that ends well says that its follow-up is whole.
        if fresh := self._fresh.pop(course, None):
            self._idle.remove(course)
        return fresh or None

    def ended_it(self, course: Course) -> bool:
        return course in self._idle

    def _granted(self, course: Course) -> int | None:
        for other in self.open:
            if other not in self._idle and running_task(other.id).has_ended:
                self.progress.set(other.line, UNFINISHED, closed=True)
        if sum(each.most_cost(self._unit) for each in self.open) <= self._left:
            return None if self._check_due(course) else course.next_look
        step = self._next_step(self._left) if self._idle.issuperset(self.open) else None
        return step[1] if step and step[0] is course else None

    def _assess(self, course: Course) -> None:
        line, total = course.line, len(course.staged.items)
        if course.run is None:
            return
        if not course.is_audit:
            line.state, course.settled = (FINISHED, True) if course.done == total else (WAITING, False)
        else:
            run = replace(course.run, abandoned=[])
            verdict = judge_run(run, self.policy, self._checks)
            outcome, whole = verdict.outcome, course.done == total
            if standing := [smaller for smaller in course.smaller if not run.has_caught_up_with(smaller)]:
                outcome = judge_run(replace(run, abandoned=standing), self.policy, self._checks).outcome
            # More items were asked for so as to test a smaller run's fail, so that alone does not end it.
            course.settled = whole or outcome == verdict.outcome != "inconclusive"
            # While a smaller run's fail stands, this look cannot end it, so a follow-up would come too soon.
            is_time = verdict.is_time_to_follow_up and (whole or bool(run.fresh) or outcome == verdict.outcome)
            if course.observations:
                self._fresh[course] = course.fresh_samples(run, self.policy) if is_time else []
                follows = bool(self._fresh[course])
            else:  # It is known from its log alone.
                follows = is_time and course.has_a_follow_up_left(verdict, self.policy)
            course.settled &= not follows
            if follows:
                line.state = FOLLOWING_UP
            elif whole:
                line.state = f"{FINISHED}: {outcome}"
            elif course.settled:
                line.state = f"{outcome}, {run.stopped_early or UNFINISHED}"
            else:
                line.state = f"open after {course.done:,} of {total:,} items"
            self._targets.pop(course, None)
        line.closed = course.settled

    def _target(self, course: Course) -> int:
        if course not in self._targets:
            self._targets[course] = self._likely_end(course)
        return max(self._targets[course], course.next_look)

    def _likely_end(self, course: Course) -> int:
        """The look at which its verdict is expected, were its figures truly what they are now."""
        run, looks = course.run, [look for look in course.staged.looks if look >= course.next_look]
        if run is None or run.shortfalls or not course.is_audit:
            return looks[0]
        # As a run of just these items, of which the gate can say how many more would settle it.
        so_far = replace(run, look=None, abandoned=[], settings={"epochs": course.staged.repeats})
        verdict = judge_run(so_far, self.policy, self._checks)
        if verdict.outcome != "inconclusive":
            return looks[0]
        more = [f.more_items or inf for f in verdict.figures if f.outcome == "inconclusive" and not f.rule.watched]
        needed = inf if any(blockers(so_far, self.policy, self._checks)) else max(more, default=inf)
        return next((look for look in looks if look >= course.done + needed), looks[-1])

    def _check_due(self, course: Course) -> Course | None:
        """A judged study can pass only once its judge has been checked."""
        items = course.staged.checked_on
        checks = (each for each in self.open if not each.is_audit and each is not course)
        return next((each for each in checks if items and each.staged.arguments.get("items") in (items, None)), None)

    def _with_check(self, course: Course, items: int) -> float:
        check = self._check_due(course)
        return course.cost(items, self._unit) + (check.cost(check.next_look, self._unit) if check else 0)

    def can_go_on(self, preflight: int) -> bool:
        """Once so many calls are spent. A follow-up needs no room for another item."""
        left = self._left - preflight * (self._unit == "calls")
        follows = any(course.line.state == FOLLOWING_UP for course in self.open)
        return (follows and left > 0) or self._next_step(left) is not None

    def _next_step(self, left: float) -> tuple[Course, int] | None:
        """The course whose verdict is nearest, and how many of its items to have done."""
        nearest = [course for course in self.open if course.is_audit] or self.open
        if len(nearest) > 1 and self.meter.budget:
            nearest.sort(key=lambda course: self._with_check(course, self._target(course)))
        # A round that can be finished comes before one that can only be begun.
        for course in sorted(nearest, key=lambda course: self._with_check(course, course.next_look) > left):
            course = self._check_due(course) or course
            if items := self._affordable(course, left):
                return course, items
        return None

    def _affordable(self, course: Course, left: float) -> int | None:
        # A part of a judge's check shows nothing.
        choices = range(
            min(course.done + 1, course.next_look) if course.is_audit else course.next_look, course.next_look + 1
        )
        fitting = bisect_right(choices, left, key=lambda items: course.cost(items, self._unit))
        return choices[fitting - 1] if fitting else None

    def still_open(self, preflight: int) -> Iterator[str]:
        """What the budget left unsettled, and what that would cost. Going on begins with `preflight` calls."""
        budget, unit, spent = self.meter.budget, self._unit, self.meter.spent[self._unit]
        if not (budget and (courses := self.open)):
            return
        yield f"The budget of {budget} is used up, as far as whole items go: {spent:,} are spent."
        several = len({course.line.model for course in self.courses if course.is_audit}) > 1
        for course in courses:
            name = f"{course.line.task} of {course.line.model}" if several else course.line.task
            total = len(course.staged.items)
            if not course.is_audit:
                yield f"{name} must run whole, and would take about {course.cost(total, unit):,.0f} {unit}."
                continue
            if course.done == total:
                yield f"{name} has all its items, and its groups need up to {course.most_cost(unit):,.0f} more {unit}."
                continue
            if course.line.state == FOLLOWING_UP:
                yield (
                    f"{name} is following up its groups after {course.done:,} of {total:,} items, which takes up to "
                    f"{course.most_cost_of_follow_up(unit):,.0f} more {unit}. "
                    f"All of it would take about {course.most_cost(unit):,.0f} more {unit}."
                )
                continue
            target = self._target(course)
            likely = f"a verdict is not expected before about {course.cost(target, unit):,.0f} more {unit}, and "
            look = course.run and course.run.stopped_early
            counted = f" (its figures rest on the first {look.items:,})" if look and look.items < course.done else ""
            yield (
                f"{name} is open after {course.done:,} of {total:,} items{counted}: {likely * (target < total)}"
                f"all of it would take about {course.most_cost(unit):,.0f} more {unit}."
            )
        most = spent + sum(course.most_cost(unit) for course in courses)
        yield f"A budget of about {most + preflight * (unit == 'calls'):,.0f} {unit} would cover everything."
        if not all(course.staged.study.solver.knows_its_calls for course in courses):
            yield "These are lower bounds, which leave out a task's own graders and an agent's calls after its first."
