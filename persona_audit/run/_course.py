"""One study on one model while a run is under way: what it has so far, and what the rest would cost."""

from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from math import isnan
from typing import cast

from inspect_ai.dataset import Sample
from inspect_ai.model import Model

from persona_audit.analysis.gate.findings import StudyVerdict
from persona_audit.analysis.gate.policy import Policy
from persona_audit.analysis.logs.run import Origin, Run
from persona_audit.analysis.logs.stopping import at_last_look
from persona_audit.core.reply import Observation
from persona_audit.run._earlier import Earlier
from persona_audit.run._rounds import Staged
from persona_audit.run.meter import Unit
from persona_audit.run.plan import Prices, plan_suite
from persona_audit.run.progress import Line
from persona_audit.study.follow_up import is_fresh
from persona_audit.study.suites import Sized


@dataclass(eq=False)
class Course:
    """All that follows `settled` serves a run in rounds, whose `sized` is `Staged`.

    Attributes:
        observations: Those that this process has seen, by sample and epoch. `fresh` has those of its follow-up.
        settled: It needs no more samples.
        run: What it shows at its last look.
        smaller: The runs with fewer items that came before it in its folder.
        done: How many items it has, in the order of its rounds.
    """

    sized: Sized
    subject: Model | None
    line: Line
    earlier: Earlier
    graders: int
    observations: dict[tuple[str, int], Observation] = field(default_factory=dict)
    fresh: dict[tuple[str, int], Observation] = field(default_factory=dict)
    settled: bool = False
    run: Run | None = None
    smaller: list[Run] = field(default_factory=list)
    done: int = 0

    @property
    def is_audit(self) -> bool:
        return self.sized.study.is_audit

    @property
    def id(self) -> str:
        return self.earlier.log.eval.task_id

    @property
    def staged(self) -> Staged:
        return cast(Staged, self.sized)

    @property
    def next_look(self) -> int:
        return next(look for look in self.staged.looks if look > self.done or look == len(self.staged.items))

    def so_far(self) -> Run:
        """As its log would be read now."""
        sized, model, stops = self.sized, self.line.model, isinstance(self.sized, Staged) and self.is_audit
        run = Run(
            study=sized.study,
            version=sized.study.version,
            model=model,
            model_id=model,
            model_settings={},
            settings={"epochs": sized.repeats},
            observations=list(self.observations.values()),
            fresh=list(self.fresh.values()),
            planned=sized.samples,
            faults=[],
            record=sized.study.record(sized.design) | ({"stopping": self.staged.rule} if stops else {}),
            origin=Origin("inspect-ai"),
            created="",
            logs=[],
            quotes=lambda _: [],
        )
        return at_last_look(run, self.staged.order) if stops else run

    def fresh_samples(self, run: Run, policy: Policy) -> list[Sample]:
        """Those that its groups are due. One that lacks an epoch is due again."""
        follow_up, epochs = self.sized.follow_up, Counter(each["sample"] for each in run.fresh)
        whole = [each for each in run.fresh if epochs[each["sample"]] >= self.sized.repeats]
        return follow_up.due(run.results, policy.rules(run), whole) if follow_up.most_calls else []

    def has_a_follow_up_left(self, verdict: StudyVerdict, policy: Policy) -> bool:
        """Whatever this policy makes due. Only its log's ending shows that a follow-up is whole."""
        run, header = cast(Run, verdict.run), self.earlier.header
        if run.faults and run.fresh:
            return True
        has_ended = not header or header.status == "success"
        return not (has_ended and verdict.outcome == "fail") and bool(self.fresh_samples(run, policy))

    def take(self, run: Run) -> None:
        self.run = run
        reached = run.look.reached if run.look else self.staged.ends[-1] * (len(run.samples) >= run.planned)
        self.done = bisect_right(self.staged.ends, reached) - 1
        self.line.done = max(self.line.done, self.staged.ends[self.done] * self.staged.repeats)
        for stale in ("_lacking", "_tokens_each"):
            vars(self).pop(stale, None)

    @cached_property
    def _lacking(self) -> list[int]:
        """How many samples of the first so many items have yet to be paid for."""
        have, epochs = self.earlier.held | self.observations.keys(), range(1, self.staged.repeats + 1)
        lacking = (sum((cell.id, at) not in have for cell in item for at in epochs) for item in self.staged.items)
        return [0, *accumulate(lacking)]

    @cached_property
    def _tokens_each(self) -> float:
        if (run := self.run) and run.observations and not isnan(run.total("tokens_in")):
            graded = sum(observation.get("grader_tokens", 0) for observation in run.with_fresh)
            return float(run.total("tokens_in") + run.total("tokens_out") + graded) / run.calls
        (plan,) = plan_suite([self.staged], Prices(), Prices(), self.graders)
        tokens = plan.tokens_in + plan.tokens_out + plan.grader_tokens_in + plan.grader_tokens_out
        return tokens / (self.line.total + self.line.most_fresh)

    def cost(self, items: int, unit: Unit) -> float:
        """Of going on until so many items are done."""
        return self._each(unit) * self._lacking[items]

    def most_cost(self, unit: Unit) -> float:
        """Of all items, and of all fresh calls that could follow them."""
        return self._each(unit) * self._lacking[-1] + self.most_cost_of_follow_up(unit)

    def most_cost_of_follow_up(self, unit: Unit) -> float:
        fresh = {key for key in self.earlier.held if is_fresh(key[0])} | self.fresh.keys()
        return self._each(unit) * max(0, self.line.most_fresh - len(fresh))

    def _each(self, unit: Unit) -> float:
        return self.line.calls_each if unit == "calls" else self._tokens_each
