"""Counterfactual audits of how assistants treat the users they remember."""
