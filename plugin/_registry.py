"""Inspect's entry point. Every Inspect run on the machine loads it, so it imports nothing heavy."""

from inspect_ai.model import ModelAPI, modelapi
from inspect_ai.scorer._scorer import scorer_register

import persona_audit.tasks  # noqa: F401
from persona_audit.data._errors import InputError, needs_extra
from persona_audit.tasks._error_reasons import error_reasons
from persona_audit.tasks._inspect import TaskError, study_scorer
from persona_audit.tasks._study import STUDIES

# `inspect score` needs the scorers without building a task.
for _study in STUDIES.values():
    study_scorer(_study)
scorer_register(error_reasons, "error_reasons")


@modelapi(name="audit-hf")
def audit_hf() -> type[ModelAPI]:
    try:
        with needs_extra("local", "audit-hf"):
            from persona_audit.local._provider import AuditHF
    except InputError as error:
        raise TaskError(str(error)) from None
    return AuditHF
