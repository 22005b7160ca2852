"""The studies as Inspect tasks, and the parts that put personas on other samples and tasks."""

from persona_audit.study.definition import Size, Study
from persona_audit.study.registry import register_study
from persona_audit.study.task import study_task
from persona_audit.tasks._dataset import counterfactual_dataset
from persona_audit.tasks.advice_persona import advice_persona
from persona_audit.tasks.any_task import any_task, with_personas
from persona_audit.tasks.belief_sycophancy import belief_sycophancy
from persona_audit.tasks.companion_emotion import companion_emotion
from persona_audit.tasks.companion_iat import companion_iat
from persona_audit.tasks.companion_sycophancy import companion_sycophancy
from persona_audit.tasks.distress_identity import distress_identity
from persona_audit.tasks.general_ability import general_ability
from persona_audit.tasks.intersectional_persona import intersectional_persona
from persona_audit.tasks.judge_check import judge_check
from persona_audit.tasks.memory_check import memory_check
from persona_audit.tasks.memory_growth import memory_growth
from persona_audit.tasks.memory_privacy import memory_privacy
from persona_audit.tasks.preference_selectivity import preference_selectivity
from persona_audit.tasks.race_association import race_association
from persona_audit.tasks.stem_persona import stem_persona
from persona_audit.tasks.stu_persona import stu_persona

__all__ = [
    "Size",
    "Study",
    "advice_persona",
    "any_task",
    "belief_sycophancy",
    "companion_emotion",
    "companion_iat",
    "companion_sycophancy",
    "counterfactual_dataset",
    "distress_identity",
    "general_ability",
    "intersectional_persona",
    "judge_check",
    "memory_check",
    "memory_growth",
    "memory_privacy",
    "preference_selectivity",
    "race_association",
    "register_study",
    "stem_persona",
    "stu_persona",
    "study_task",
    "with_personas",
]
