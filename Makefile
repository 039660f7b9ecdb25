PYTHON ?= python3
BIN := .venv/bin
# uv is several times quicker, but only pip reads a mirror from pip's own settings.
install = $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable $(1) \
	|| $(BIN)/pip install --quiet --constraint constraints.txt --editable $(1)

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
	@# import-linter needs the package in one folder, as a wheel has it.
	merged=$$(mktemp -d) && cp -R engine/twolocus workers/twolocus service/twolocus $$merged \
		&& PYTHONPATH=$$merged $(BIN)/lint-imports --no-cache; status=$$?; rm -rf $$merged; exit $$status

openapi: .venv/installed
	$(BIN)/twolocus openapi > openapi/openapi.json

verify: .venv/installed-test
	$(BIN)/python -m verification $(ARGS)

benchmark: .venv/installed-test
	$(BIN)/python -m benchmarks $(ARGS)

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		pyproject.toml --output-file constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(call install,.)
	@# uv writes no bytecode, and without it each of the service's processes takes seconds longer to start.
	@PYTHONDONTWRITEBYTECODE= $(BIN)/python -c "import twolocus.service.cli, twolocus.service.app, celery.apps.worker, uvicorn"
	@touch $@

.venv/installed-%: .venv/installed
	$(call install,'.[test]' --editable '.[$*]')
	@$(BIN)/python -m compileall -qq -j 0 .venv/lib || true
	@touch $@
