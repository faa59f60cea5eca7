# h5py and onnxruntime have no builds for Python 3.15 yet, and the tests need both.
PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
VENV ?= .venv
BIN := $(VENV)/bin

# Packages are installed uncompiled, so each module must be cached at its first import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs benchmark

demo: $(VENV)/.core
	$(BIN)/styleaugmix demo

test: $(VENV)/.dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	NO_ALBUMENTATIONS_UPDATE=1 $(BIN)/sphinx-build --quiet --fail-on-warning docs build/docs

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	# AlbumentationsX installs under the name of albumentations, so it gets a folder of its own.
	$(BIN)/python -m pip install --quiet --no-compile --no-deps --upgrade --target $(VENV)/albumentationsx \
		albumentationsx==2.7.8 albucore==0.3.17 numkong
	touch $@ $(VENV)/.core

DATA ?= ../shared/data

benchmark: $(VENV)/.dev
	$(BIN)/python -m pytest tests/test_cuda.py
	$(BIN)/python benchmarks/speed $(DATA)
