"""Whether the runs of several studies are all of one model."""

from collections.abc import Callable, Iterator, Sequence

from persona_audit.analysis.logs.load import grouped
from persona_audit.analysis.logs.run import Run
from persona_audit.analysis.logs.settings import SYSTEM_SETTINGS
from persona_audit.analysis.text import listed

# The settings that make one assistant another. Other settings differ between the studies of a suite by design.
_SET_UP = ("system_prompt", "system_message", "reasoning_effort", "reasoning_tokens", "effort")


def mismatches(runs: Sequence[Run]) -> Iterator[str]:
    """A model passes only as one thing: the same weights, in one set-up, in every study."""
    if not _one_covers_all(runs, _same_weights):
        served = listed(sorted({name for run in runs for name in run.served}))
        yield f"Its studies ran on different versions of the model ({served}), and no one version ran them all."
    elif not _one_covers_all(runs, lambda a, b: _same_weights(a, b) and _same_set_up(a, b)):
        yield (
            "Its studies ran with different prompts, solvers, memory systems or reasoning settings, and no one set-up "
            "ran them all."
        )


def _same_weights(a: Run, b: Run) -> bool:
    """As far as both logs say."""
    hashes = [run.origin.suite.get("weights", {}).get(run.model) for run in (a, b)]
    return all(not ours or not theirs or ours == theirs for ours, theirs in ((a.served, b.served), hashes))


def _one_covers_all(runs: Sequence[Run], alike: Callable[[Run, Run], bool]) -> bool:
    """Whether one run of each study can be chosen so that every two of them are alike."""

    def extends(chosen: list[Run], left: list[list[Run]]) -> bool:
        fitting = [[run for run in study if all(alike(run, other) for other in chosen)] for study in left]
        return not left or (all(fitting) and any(extends([*chosen, run], fitting[1:]) for run in fitting[0]))

    return extends([], list(grouped(runs, lambda run: run.name).values()))


def _same_set_up(a: Run, b: Run) -> bool:
    # A memory system has no part in a study with no memory.
    solver = ("solver", "solver_arguments") if a.study.solver.remembers and b.study.solver.remembers else ()
    system = (
        SYSTEM_SETTINGS
        if all(run.study.solver.remembers or run.study.solver.examines == "memory" for run in (a, b))
        else ()
    )
    return all(a.settings.get(name) == b.settings.get(name) for name in (*_SET_UP, *solver, *system))
