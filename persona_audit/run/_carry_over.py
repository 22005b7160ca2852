"""Lets a folder go on under a later release, whose tasks may have other steps and scorers."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from inspect_ai import Task
from inspect_ai.log import EvalLog, EvalPlanStep, read_eval_log, write_eval_log

from persona_audit import upgrade
from persona_audit.analysis.logs.from_inspect import record_in, record_of
from persona_audit.inspect_internals import planned_steps
from persona_audit.run.folder import write_to_folder
from persona_audit.scorers.reading import OBSERVATION_FORMAT
from persona_audit.study.registry import study_named
from persona_audit.study.task import scorer_name


def of_earlier_formats(headers: Sequence[EvalLog]) -> list[EvalLog]:
    """The latest log of each task, which is the one that Inspect goes on from. `headers` has the newest first."""
    latest = {header.eval.task_id: header for header in reversed(headers)}.values()
    return [header for header in latest if record_of(header).get("format", OBSERVATION_FORMAT) < OBSERVATION_FORMAT]


def carry_over(earlier: Sequence[EvalLog], task: Task) -> list[EvalLog]:
    """Restates this task's logs as it would write them now, and returns the others.

    Inspect knows a task by its steps, so it would pay again for one whose log lists other steps.
    """
    others, now = [], record_in(task.metadata)
    for header in earlier:
        if any(record_of(header)[name] != now[name] for name in ("study", "data_hash", "settings")):
            others.append(header)
        elif not is_finished(header) or _calls(header.plan.steps) != _calls(planned_steps(task)):
            log = read_eval_log(header.location)
            log.plan.steps = planned_steps(task)
            if not is_finished(header):
                upgrade.rename_scores(log, now["study"], scorer_name(study_named(now["study"])))
            _replace(header.location, log)
    return others


def is_finished(header: EvalLog) -> bool:
    return header.status == "success" and not (header.invalidated or header.eval.config.limit)


def _calls(steps: Sequence[EvalPlanStep]) -> list[tuple[str, object]]:
    return [(step.solver, step.params_passed) for step in steps]


def _replace(location: str, log: EvalLog) -> None:
    folder, _, name = location.rpartition("/")
    with tempfile.TemporaryDirectory() as scratch:  # So that a kill leaves the old log or the whole new one.
        write_eval_log(log, draft := Path(scratch, name))
        write_to_folder(folder, name, draft.read_bytes())
