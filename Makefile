PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
PYTEST := env OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo test test-gpu lint

demo: $(INSTALLED)
	$(BIN)/zoo demo

test: $(INSTALLED)
	CUDA_VISIBLE_DEVICES= $(PYTEST)

test-gpu: $(INSTALLED)
	$(PYTEST) -m gpu

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --no-compile --editable '.[dev]'
	touch $@
