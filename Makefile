PYTHON ?= python3
BIN := .venv/bin

.PHONY: serve test test-system lint openapi verify benchmark constraints

serve: .venv/installed
	@exec $(BIN)/twolocus serve $(ARGS)

test: .venv/installed-test
	$(BIN)/pytest -n 2 --dist loadfile --ignore tests/system $(ARGS)

test-system: .venv/installed-test
	$(BIN)/pytest -n 2 tests/system $(ARGS)

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

openapi: .venv/installed
	$(BIN)/twolocus openapi > openapi/openapi.json

verify: .venv/installed-test
	$(BIN)/python -m verification $(ARGS)

benchmark: .venv/installed-test
	$(BIN)/python -m benchmarks $(ARGS)

constraints: .venv/installed
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		pyproject.toml --output-file constraints.txt

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/installed-%: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test,$*]'
	@touch $@
