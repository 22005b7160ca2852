"""The model that others must be no worse than. Users know it as `--baseline`, which in the code is a condition."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from persona_audit.analysis.comparison import one_run_of_each_study
from persona_audit.analysis.gate._regression import cannot_tell, difference_between, judge_change
from persona_audit.analysis.gate.findings import StudyVerdict
from persona_audit.analysis.gate.policy import Policy
from persona_audit.analysis.logs.run import Logs, Run
from persona_audit.data import InputError


@dataclass(frozen=True)
class Reference:
    """`runs` holds its run of each study, by name."""

    subject: str
    runs: Mapping[str, Run]
    judge_checks: Sequence[Run]

    @staticmethod
    def of(logs: Logs, model: str | None) -> "Reference":
        runs = one_run_of_each_study(logs.audits, model, "the baseline", "--baseline-model")
        subjects = list(dict.fromkeys(run.subject for run in runs.values()))
        if len(subjects) > 1:
            raise InputError(
                f"the baseline holds several models ({', '.join(subjects)}). Choose one with --baseline-model"
            )
        return Reference(subjects[0], runs, logs.judge_checks)

    def require_something_shared(self, new: Logs) -> None:
        causes = [(run, difference_between(self.runs[run.name], run)) for run in new.audits if run.name in self.runs]
        if new.damaged or not all(cause for _, cause in causes):
            return
        names = ", ".join(dict.fromkeys(run.name for run in new.audits)) or "no audit"
        reasons = [f"{run.title}: {cause}" for run, cause in causes]
        reasons = reasons or [f"the baseline has {', '.join(self.runs)} and the candidate has {names}"]
        raise InputError("\n".join(["the candidate and the baseline are not comparable:", *reasons]))

    def changes(self, studies: Sequence[StudyVerdict], policy: Policy, checks: Sequence[Run]) -> Iterator[StudyVerdict]:
        """A study that only one side ran is no evidence that nothing got worse."""
        for study in studies:
            if study.run is None:
                yield cannot_tell(study.title, None, study.reasons[0])
            elif study.run.name in self.runs:
                yield judge_change(self.runs[study.run.name], study.run, policy, [*checks, *self.judge_checks])
            else:
                advice = "Run it on the baseline too, or give the logs of the other studies alone."
                yield cannot_tell(study.title, study.run, f"The baseline has no run of it. {advice}")
        ran = {study.run.name if study.run else study.title for study in studies}
        for name in sorted(self.runs.keys() - ran):
            yield cannot_tell(name, None, "The baseline ran it, and the candidate's logs lack it.")
