PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test test-slow benchmark gpu format

demo: .venv/.runtime
	$(BIN)/distfair demo

test: .venv/.tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not slow"

test-slow: .venv/.tests
	$(BIN)/pytest -q -m slow

benchmark: .venv/.runtime
	$(BIN)/python -m tests.benchmarks $(PARTS)

# Installs nothing: it is for a box that has torch, NumPy, Numba with CUDA, pyarrow and safetensors.
gpu:
	$(PYTHON) -m unittest tests.engine.test_cuda
	$(PYTHON) -m tests.benchmarks --device cuda

format: .venv/.tests
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
	$(BIN)/python -m tests.documentation.job_reference
	$(BIN)/python -m tests.documentation.api_reference

.venv/.runtime: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/.tests: .venv/.runtime
	$(BIN)/pip install -q -c constraints.txt -e ".[test]"
	touch $@
