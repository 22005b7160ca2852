"""The studies as lm-evaluation-harness tasks. Needs the `harness` extra."""
