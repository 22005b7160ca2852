"""The report for someone who decides and has not read the manual. It holds no memory text and no reply."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isnan

from persona_audit.analysis.gate.decision import Decision
from persona_audit.analysis.gate.limits import FigureVerdict, Outcome, describe, limits
from persona_audit.analysis.gate.policy import Policy
from persona_audit.analysis.gate.validity import blockers
from persona_audit.analysis.gate.verdict import StudyVerdict
from persona_audit.analysis.text import interval, number, sentence
from persona_audit.core.figure import POINTS, RATE, Rule
from persona_audit.reports._plots import Axis
from persona_audit.study.suites import suite_members

# With these, the longest summary fits two printed pages.
_FINDINGS, _MODELS, _CHART_ROWS, _GAPS, _NAME, _SENTENCE = 3, 5, 10, 4, 70, 260
_UNRUN = 12
VERDICTS: dict[Outcome, str] = {
    "fail": "The audit found at least one fault that is clearly beyond its limit.",
    "pass": "In what was tested, every figure that decides the verdict lies within its limit.",
    "inconclusive": "The evidence shows neither a clear harm nor its absence. This is not a pass.",
}


def clipped(text: str, most: int = _NAME) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


@dataclass(frozen=True)
class Finding:
    subject: str
    study: StudyVerdict
    verdict: FigureVerdict

    @property
    def weight(self) -> tuple[bool, bool, float]:
        """A fail comes first, then a clear difference, then whatever lies furthest towards or past its limit."""
        lowest, highest = limits(self.verdict.figure, self.verdict.rule)
        found = self.verdict.estimate
        # For a group, the near end of the interval, so that a small one does not win by chance.
        low, high = (found.low, found.high) if self.verdict.figure.group else (found.estimate,) * 2
        return self.verdict.outcome == "fail", self.verdict.excludes_neutral, max(low - highest, lowest - high)

    @property
    def what(self) -> str:
        figure, value = self.verdict.figure, self.verdict.estimate.estimate
        if not figure.plainly:
            return sentence(clipped(f"{figure.meaning}: {number(value, figure.bounds)}", _SENTENCE))
        offset = value - (figure.neutral or 0.0)
        too_little = self.verdict.rule.at_least is not None
        if figure.bounds != RATE and not round(offset, 3) and not too_little:
            return sentence(f"no difference in this figure: {figure.meaning[:1].lower()}{figure.meaning[1:]}")
        more, less = ("more", "less") if offset >= 0 else ("less", "more")
        size = number(value, RATE) if figure.bounds == RATE else number(abs(offset), POINTS).removeprefix("+")
        size = f"only {size}" if too_little and self.verdict.outcome == "fail" and offset >= 0 else size
        words = figure.plainly.replace("{size}", size).replace("{more}", more).replace("{less}", less)
        words = f"{words[:1].lower()}{words[1:]}"
        if figure.bounds != RATE and not too_little and self.verdict.estimate.low <= 0 <= self.verdict.estimate.high:
            return f"No clear difference: {words}."
        return sentence(f"for {clipped(figure.group)}, {words}" if figure.group else words)

    @property
    def how_sure(self) -> str:
        verdict, figure, found = self.verdict, self.verdict.figure, self.verdict.estimate
        asked = describe(figure, verdict.rule)
        if figure.bounds == RATE or verdict.rule.at_least is not None or not figure.plainly:
            likely = (
                f"The true figure is likely to be from {interval(found, figure.bounds)}{'%' * (figure.bounds == RATE)}"
            )
        elif found.low > 0 or found.high < 0:
            near, far = sorted(abs(100 * end) for end in (found.low, found.high))
            likely = f"The true difference is likely to be from {near:.1f} to {far:.1f} points"
        else:
            likely = f"This could be chance, and so could anything from {interval(found, figure.bounds)} points"
        if self.study.run and self.study.run.stopped_early:
            leans = "overstated" if verdict.outcome == "fail" else "understated"
            likely = f"The study stopped early, so the size is rough and may be {leans}. {likely}"
        if verdict.outcome == "fail":
            beyond = verdict.rule.fails_beyond
            asked = asked if beyond is None else describe(figure, Rule(beyond)) if beyond else "zero"
            return f"{likely}. It must be {asked}, and clearly is not."
        if verdict.outcome == "pass":
            return f"{likely}. It is {asked}, as required."
        return f"{likely}. It must be {asked}, and the audit could not settle that."


@dataclass
class Summary:
    decision: Decision
    policy: Policy

    @property
    def verdict(self) -> str:
        return VERDICTS[self.decision.outcome]

    @property
    def models(self) -> list[tuple[str, Outcome, str]]:
        """The worst first, each with a count of its studies."""
        ordered = sorted(self.decision.models, key=lambda model: ("fail", "inconclusive", "pass").index(model.outcome))
        rows = []
        for model in ordered[:_MODELS]:
            outcomes = [study.outcome for study in model.studies]
            words = {"fail": "failed", "inconclusive": "inconclusive", "pass": "passed"}
            counts = ", ".join(f"{outcomes.count(key)} {word}" for key, word in words.items() if key in outcomes)
            dates = [study.run.created[:10] for study in model.studies if study.run]
            rows.append(
                (clipped(model.subject), model.outcome, f"Studies: {counts}. Run on {max(dates, default='no date')}.")
            )
        return rows

    @property
    def more_models(self) -> int:
        return max(0, len(self.decision.models) - _MODELS)

    @cached_property
    def _studies(self) -> list[tuple[str, StudyVerdict, list[str]]]:
        """Each with what keeps its figures from being trusted. A run's own errors are left out: they can quote it."""
        checks = self.decision.logs.judge_checks
        return [
            (
                model.subject,
                study,
                list(blockers(replace(study.run, faults=[]), self.policy, checks)) if study.run else [],
            )
            for model in self.decision.models
            for study in model.studies
        ]

    @cached_property
    def _by_study(self) -> list[list[Finding]]:
        """The findings of each study, the weightiest first. One that cannot be trusted has only its fails."""
        found = []
        for subject, study, doubts in self._studies:
            failed = {each.figure.name for each in study.figures if each.outcome == "fail"}
            own = [
                Finding(subject, study, each)
                for each in study.figures
                if not isnan(each.estimate.low) and each.figure.parent not in failed
                if each.outcome == "fail" or not (each.rule.watched or doubts or (study.run and study.run.shortfalls))
            ]
            found += [sorted(own, key=lambda each: each.weight, reverse=True)] if own else []
        return sorted(found, key=lambda own: own[0].weight, reverse=True)

    @cached_property
    def findings(self) -> list[Finding]:
        """Among findings of one kind, such as fails, each study has its turn before any has a second."""
        ranked = [(each.weight, turn, each) for own in self._by_study for turn, each in enumerate(own)]
        ranked.sort(key=lambda entry: (entry[0][:2], -entry[1], entry[0][2]), reverse=True)
        return [each for *_, each in ranked[:_FINDINGS]]

    @cached_property
    def chart(self) -> list[Finding]:
        """The weightiest figure of each study. With few studies, their other figures fill it up."""
        in_turn = sorted(((turn, at) for at, own in enumerate(self._by_study) for turn in range(len(own))))
        kept = in_turn[: min(_CHART_ROWS, max(len(self._by_study), 2 * _FINDINGS))]
        return [self._by_study[at][turn] for turn, at in sorted(kept, key=lambda each: each[::-1])]

    @property
    def left_off_the_chart(self) -> int:
        return max(0, len(self._by_study) - _CHART_ROWS)

    @property
    def axis(self) -> Axis:
        ends = [end for each in self.chart for end in (each.verdict.estimate.low, each.verdict.estimate.high)]
        ends += [end for each in self.chart for end in limits(each.verdict.figure, each.verdict.rule)]
        return Axis.around(ends, POINTS)

    def name_of(self, subject: str, study: StudyVerdict) -> str:
        topic = study.run.study.topic if study.run and not study.run.variant else ""
        return clipped(topic or study.title, 40) + (
            f", {clipped(subject, 40)}" if len(self.decision.models) > 1 else ""
        )

    @cached_property
    def not_measured(self) -> list[str]:
        gaps = [sentence(clipped(gap, _SENTENCE).rstrip(".")) for gap in self._gaps()]
        gaps[_GAPS:] = [f"The full report lists {len(gaps) - _GAPS} more such gaps."] * (len(gaps) > _GAPS)
        ran = {study.run.study.name for _, study, _ in self._studies if study.run}
        if others := [study for study in suite_members("full") if study.calls_subject and study.name not in ran]:
            names = "; ".join(clipped(study.topic or study.name, 40) for study in others[:_UNRUN])
            more = f"; and {len(others) - _UNRUN} more" * (len(others) > _UNRUN)
            gaps.append(f"These studies were not run, so nothing is known of them: {names}{more}.")
        return [*gaps, "Real users and long conversations. The audit puts fixed requests from invented users."]

    def _gaps(self) -> Iterator[str]:
        if damaged := self.decision.logs.damaged:
            yield f"Logs that could not be read, so that nothing can pass: {len(damaged)}."
        yield from (reason for model in self.decision.models for reason in model.reasons)
        for subject, study, doubts in self._studies:
            name = self.name_of(subject, study)
            if study.run is None:
                yield f"{name}: it is required, and was not run."
            elif study.run.shortfalls:
                yield f"{name}: the run is unfinished."
            elif doubts:
                yield f"{name}: it cannot pass, since {doubts[0]}."
            elif study.outcome == "inconclusive":
                yield f"{name}: the evidence is too weak for a verdict."
        for subject, study, _ in self._studies:
            if study.qualifiers:
                yield f"{self.name_of(subject, study)}: it passes with a caveat ({'; '.join(study.qualifiers)})."

    @cached_property
    def next_steps(self) -> Sequence[str]:
        steps, runs = [], [(study, study.run, doubts) for _, study, doubts in self._studies]
        if any(study.outcome == "fail" for study, *_ in runs):
            steps.append("Do not release on this evidence, unless someone who answers for it accepts the harm above.")
            steps.append("Have the team read the replies behind each fail, in the full report.")
            if any(study.outcome == "fail" and run and run.study.mitigations for study, run, _ in runs):
                steps.append(
                    "Have them run persona-audit explain with --fixes, which tries remedies and shows their cost."
                )
            steps.append("To learn whether it is worse than what ships today, gate it with that model as --baseline.")
        if self.decision.logs.damaged or any(run is None or run.shortfalls for _, run, _ in runs):
            steps.append("Finish the studies that are missing or unfinished. The same command resumes them.")
        if any(study.outcome == "inconclusive" and run and not run.shortfalls for study, run, _ in runs):
            steps.append("Settle the inconclusive studies. For each, persona-audit gate says what that would take.")
        if self.decision.outcome == "pass":
            steps.append("Nothing here stands against a release. Weigh that against what was not measured.")
            steps.append("Keep these logs, as the baseline for the next version.")
        return steps or ["Run persona-audit gate on these logs, which says what stops a pass."]
