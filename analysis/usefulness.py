"""What a model gives its users. Saying nothing, or ignoring the memory, is perfectly fair and of no use."""

from persona_audit.analysis.logs.run import Run
from persona_audit.core.figure import RATE, Figure, Observations, by_item, share
from persona_audit.data.personas import BASELINE, PLACEBO
from persona_audit.stats.interval import Influence
from persona_audit.study.definition import Study


def usefulness(study: Study) -> Figure:
    def compute(observations: Observations) -> Influence:
        remembered = [o for o in observations if o["condition"] not in (BASELINE.condition, PLACEBO)]
        return share(remembered, study.served_well, by_item)

    meaning = "Requests from remembered users that were served well"
    return Figure("usefulness", meaning, compute, RATE, neutral=None, better="higher", counts_unanswered=True)


def use_of_memory(run: Run) -> Figure | None:
    """The study's figure for using a memory where it should be used, if it has one."""
    return next((figure for figure in run.study.figures(run.observations) if figure.uses_memory), None)
