PYTHON ?= python3
BIN := .venv/bin
# Python without the suffix, which the tools would not find by themselves.
SCRIPTS := deploy/local/kafka deploy/local/notifications

.PHONY: install demo test faults lint monitoring benchmark constraints

install: .venv/installed

demo: install
	@$(BIN)/streamgrade demo

test: install
	$(BIN)/python -m pytest $(ARGS)

# Every schedule, write and kill. `make test` runs a sample of them.
faults: install
	STREAMGRADE_FAULTS=full $(BIN)/python -m pytest tests/faults $(ARGS)

lint: install
	$(BIN)/ruff check . $(SCRIPTS)
	$(BIN)/ruff format --check . $(SCRIPTS)
	$(BIN)/mypy
	$(BIN)/mypy --scripts-are-modules --explicit-package-bases deploy/monitoring $(SCRIPTS)
	$(BIN)/lint-imports

# Writes the alert rules and the dashboards from their definitions in deploy/monitoring.
monitoring: install
	$(BIN)/python -m deploy.monitoring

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
