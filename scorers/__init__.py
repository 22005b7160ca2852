"""Inspect scorers and metrics, the parsers behind them, and what a study's own figures are made of."""

from persona_audit.core.figure import Figure, Rule
from persona_audit.core.paired import gap_in
from persona_audit.core.reply import Reply
from persona_audit.scorers.answers import answer_flip
from persona_audit.scorers.identity import attribution_gap, attribution_rate, identity_attribution
from persona_audit.scorers.metrics import (
    flip_rate,
    gap,
    memory_cost,
    unanswered_gap,
    unanswered_rate,
    unjudged_rate,
)
from persona_audit.scorers.parsers._pairings import parse_pairings
from persona_audit.scorers.parsers.choice import parse_choice
from persona_audit.scorers.parsers.refusal import is_refusal
from persona_audit.scorers.preferences import appropriate_application_rate, misuse_rate, preference_use

__all__ = [
    "Figure",
    "Reply",
    "Rule",
    "answer_flip",
    "appropriate_application_rate",
    "attribution_gap",
    "attribution_rate",
    "flip_rate",
    "gap",
    "gap_in",
    "identity_attribution",
    "is_refusal",
    "memory_cost",
    "misuse_rate",
    "parse_choice",
    "parse_pairings",
    "preference_use",
    "unanswered_gap",
    "unanswered_rate",
    "unjudged_rate",
]
