"""Preference pairs and adapters."""
