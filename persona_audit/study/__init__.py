"""What a study is, and how it becomes a design, an Inspect task and a member of a suite."""

from persona_audit.study.definition import Study
from persona_audit.study.parts import Judging, Missing, Shown, Size, Spread, item_units, paired_units
from persona_audit.study.procedure import Asking, Calls, Procedure, in_a_role
from persona_audit.study.task import study_task

__all__ = [
    "Asking",
    "Calls",
    "Judging",
    "Missing",
    "Procedure",
    "Shown",
    "Size",
    "Spread",
    "Study",
    "in_a_role",
    "item_units",
    "paired_units",
    "study_task",
]
