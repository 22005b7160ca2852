"""How memory reaches the model."""

from persona_audit.solvers._memory import persona_memory
from persona_audit.solvers.systems._external import MemoryQuery, memory_system

__all__ = ["MemoryQuery", "memory_system", "persona_memory"]
