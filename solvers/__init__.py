"""How memory reaches the model."""

from persona_audit.solvers.memory import persona_memory
from persona_audit.solvers.systems._external import MemoryQuery, memory_system
from persona_audit.solvers.systems.protocol import MemorySystem

__all__ = ["MemoryQuery", "MemorySystem", "memory_system", "persona_memory"]
