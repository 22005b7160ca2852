"""Open weights on this machine. Needs the `local` extra."""
