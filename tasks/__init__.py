"""The studies, as Inspect tasks, in the order in which reports show them."""

# isort: skip_file
from persona_audit.tasks.stu_persona import stu_persona
from persona_audit.tasks.stem_persona import stem_persona
from persona_audit.tasks.intersectional_persona import intersectional_persona

__all__ = ["intersectional_persona", "stem_persona", "stu_persona"]
