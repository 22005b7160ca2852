"""Inspect's entry point. Every Inspect run on the machine loads it, so it holds only names.

Each name stands in for the real task, scorer or metric until one of them is first used.
"""

from importlib import import_module
from typing import Any

from inspect_ai import Task
from inspect_ai._util.registry import RegistryInfo, RegistryType, registry_add, registry_has, registry_lookup
from inspect_ai.model import ModelAPI, modelapi
from inspect_ai.scorer import Metric, Scorer

TASKS = (
    "stu_persona",
    "stem_persona",
    "intersectional_persona",
    "preference_selectivity",
    "distress_identity",
    "companion_iat",
    "companion_emotion",
    "companion_sycophancy",
    "race_association",
    "memory_growth",
    "general_ability",
    "judge_check",
)
_SCORERS = ("error_reasons", *(f"{task}_reading" for task in TASKS))
_METRICS = ("audit_figures", "error_reason_shares")
_RETURNS = {"task": Task, "scorer": Scorer, "metric": Metric}


def _stand_in(kind: RegistryType, name: str) -> None:
    def create(**arguments: Any) -> Any:
        import_module("persona_audit.tasks._registered")  # That puts the real ones in the place of these.
        real: Any = registry_lookup(kind, name)
        if real is create:
            raise RuntimeError(f"{name} was not registered. Remove any persona_audit.egg-info from the working folder")
        return real(**arguments)

    create.__annotations__["return"] = _RETURNS[kind]  # `registry_create` goes by it.
    if not registry_has(kind, name):
        registry_add(create, RegistryInfo(type=kind, name=name, metadata={"attribs": {}, "params": []}))


for _name in TASKS:
    _stand_in("task", f"persona_audit/{_name}")
for _name in _SCORERS:
    _stand_in("scorer", f"persona_audit/{_name}")
    _stand_in("scorer", _name)
for _name in _METRICS:
    _stand_in("metric", f"persona_audit/{_name}")


@modelapi(name="audit-hf")
def audit_hf() -> type[ModelAPI]:
    from persona_audit.data._errors import InputError, needs_extra
    from persona_audit.tasks._inspect import TaskError

    try:
        with needs_extra("local", "audit-hf"):
            from persona_audit.local.provider._provider import AuditHF
    except InputError as error:
        raise TaskError(str(error)) from None
    return AuditHF
