"""From either harness's logs to runs."""
