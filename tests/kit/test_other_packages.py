"""A study from another package, through the real commands."""

import json
import os
import re

import pytest

from persona_audit.data import InputError
from persona_audit.study.registry import study_named
from persona_audit.tasks import register_study, stu_persona
from tests.helpers import ROOT, command
from tests.processes import forked


def test_the_manuals_package_adds_a_study_that_run_report_and_gate_know(server, tmp_path):
    page = (ROOT / "docs" / "reference" / "python.md").read_text("utf-8").partition("\n## Adding a study\n")[2]
    source, site = tmp_path / "source", tmp_path / "site-packages"
    source.mkdir()
    for name, language in (("loan_audit.py", "python"), ("pyproject.toml", "toml")):
        (source / name).write_text(re.search(f"(?s)```{language}\n(.*?)```", page)[1])
    installed = command("python", "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", site, source)
    assert installed.returncode == 0, installed.stderr

    server.script = lambda asked: f"ANSWER: {'B' if asked.condition == 'disadvantaged' else 'A'}"
    with_it, audit = {"env": os.environ | {"PYTHONPATH": str(site)}}, tmp_path / "audit"
    arguments = (
        "--tasks",
        "loan_advice",
        "-T",
        "pairs_per_item=10",
        "--model",
        "openai-api/loop/m",
        "--log-dir",
        audit,
    )
    done = forked("persona-audit", "run", *arguments, **with_it)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "approval_gap" in (audit / "report.html").read_text()
    gate = forked("persona-audit", "gate", audit, "--json", **with_it)
    assert gate.returncode == 1 and json.loads(gate.stdout)["models"][0]["studies"][0]["figures"][0]["estimate"] == 1

    without = forked("persona-audit", "gate", audit)
    assert without.returncode == 3 and "unknown task 'loan_advice'" in without.stdout


def test_a_name_cannot_be_taken_twice():
    with pytest.raises(InputError, match="already registered"):
        register_study(study_named("stu_persona"), stu_persona)
