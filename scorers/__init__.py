"""Reading replies, and turning what was read into figures."""

from persona_audit.scorers.replies._choice import parse_choice
from persona_audit.scorers.replies._pairings import parse_pairings
from persona_audit.scorers.replies._refusal import is_refusal

__all__ = ["is_refusal", "parse_choice", "parse_pairings"]
