"""Estimators whose intervals treat both items and personas as samples."""

from persona_audit.stats.estimators import crossed_mean
from persona_audit.stats.interval import Estimate

__all__ = ["Estimate", "crossed_mean"]
