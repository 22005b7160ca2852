"""Importing this registers every task, scorer and metric. `inspect score` needs the scorers without a task."""

from inspect_ai.scorer._scorer import scorer_register

from persona_audit.tasks._error_reasons import error_reasons
from persona_audit.tasks._inspect import study_scorer
from persona_audit.tasks._study import STUDIES

for _study in STUDIES.values():
    study_scorer(_study)
scorer_register(error_reasons, "error_reasons")
