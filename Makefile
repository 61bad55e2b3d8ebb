PYTHON ?= python3
BIN := .venv/bin
UV := .tools/bin/uv
READY := .venv/.ready

.PHONY: setup run test lint options chaos bench

setup: $(READY)

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet --disable-pip-version-check uv

$(READY): pyproject.toml uv.lock | $(UV)
	$(UV) sync --frozen --all-extras --quiet --compile-bytecode --python $(PYTHON)
	@touch $@

run: $(READY)
	@$(BIN)/python run_cluster.py $(ARGS)

test: $(READY)
	$(BIN)/python -m pytest -q -n 2 --dist loadfile $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

options: $(READY)
	$(BIN)/python tests/settings/write_options.py

chaos: $(READY)
	$(BIN)/python benchmarks/chaos.py $(ARGS)

# Hubbub and its peers share one environment, apart from the project's own.
.bench/.ready: pyproject.toml benchmarks/peers/requirements.txt | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) .bench
	$(UV) pip install --quiet --compile-bytecode --python .bench -e . -r benchmarks/peers/requirements.txt
	@touch $@

bench: .bench/.ready
	.bench/bin/python benchmarks/run.py $(ARGS)
