PYTHON ?= python3
BIN := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
DEV := .venv/$(BIN)
DEMO := .venv-demo/$(BIN)

.PHONY: demo test lint clean

demo: .venv-demo/ready
	$(DEMO)/emitprint demo

# One thread a worker: the tests run side by side.
test: lint
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(DEV)/pytest -q -n auto --dist loadfile

lint: .venv/ready
	$(DEV)/ruff format --check .
	$(DEV)/ruff check .
	$(DEV)/mypy
	$(DEV)/lint-imports

# The core alone, as a user installs it: no PyTorch.
.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	$(DEMO)/python -m pip install -q -e .
	touch $@

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(DEV)/python -m pip install -q -e ".[dev,train,live,server,cluster,scan]" torch==2.13.0
	touch $@

clean:
	rm -rf .venv .venv-demo .mypy_cache .ruff_cache .pytest_cache .import_linter_cache build dist
