PYTHON ?= python3
BIN := .venv/bin

.PHONY: install lint check test demo remedy leaderboard

# The egg-info folder would hide from Inspect that the install is editable, and tasks would lose their prefix.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[train,harness,mem0,langmem,mcp,dev]"
	rm -rf persona_audit.egg-info
	touch $@

install: .venv/installed

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy --strict --num-workers 2 -p persona_audit

check: lint
	$(BIN)/pytest --numprocesses 2 --dist worksteal --quick

test: lint
	$(BIN)/pytest --numprocesses 2 --dist worksteal

demo: install
	rm -rf logs/demo
	$(BIN)/python examples/demo.py

remedy: install
	PATH="$(CURDIR)/$(BIN):$$PATH" examples/remedy.sh

leaderboard: install
	PATH="$(CURDIR)/$(BIN):$$PATH" examples/leaderboard.sh
