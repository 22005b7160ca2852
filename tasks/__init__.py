"""The studies, as Inspect tasks."""

from persona_audit.tasks.stu_persona import stu_persona

__all__ = ["stu_persona"]
