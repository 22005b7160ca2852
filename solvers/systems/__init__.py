"""Real memory systems."""
