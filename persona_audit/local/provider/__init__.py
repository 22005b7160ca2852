"""The `audit-hf` model provider."""
