PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint benchmark constraints

install: .venv/installed

demo: install
	@$(BIN)/streamgrade demo

test: install
	$(BIN)/python -m pytest $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: install
	$(BIN)/python -m benchmarks $(ARGS)

# Pins the versions that the checks run against. Needs uv.
constraints:
	uv pip compile --quiet --universal --python-version 3.11 --no-annotate --no-header \
		--all-extras --output-file constraints.txt pyproject.toml

.venv/installed: pyproject.toml constraints.txt
	@echo "Installing into .venv; this takes about a minute, once." >&2
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	@touch $@
