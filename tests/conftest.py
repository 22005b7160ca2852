import gc
import os

import pytest

from tests.server import Server

# The workers of one test run share the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# With Inspect and torch loaded, each full collection walks millions of objects.
gc.set_threshold(100_000)


@pytest.fixture(autouse=True)
def private_inspect_state(tmp_path, monkeypatch):
    monkeypatch.setenv("INSPECT_LOG_DIR", str(tmp_path / "logs"))
    monkeypatch.setenv("INSPECT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("INSPECT_DISPLAY", "none")
    monkeypatch.setenv("COLUMNS", "200")


@pytest.fixture
def server(monkeypatch):
    with Server() as running:
        for provider in ("LOOP", "OPENAI"):
            monkeypatch.setenv(f"{provider}_API_KEY", "sk-loopback-secret")
            monkeypatch.setenv(f"{provider}_BASE_URL", running.url)
        yield running
