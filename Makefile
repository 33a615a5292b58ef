PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile -c constraints.txt
# pip would compile on one core, and the libraries' tests too. Like pip, skip what does not compile.
COMPILE = $(BIN)/python -m compileall -qq -j 0 -x '/tests/' $(VENV)/lib mnemogym || true
DEMO = $(BIN)/python train.py --env EGO-Beukers-v0 --participants 100

.PHONY: demo test checks pytest test-lowest bench docs

demo: $(VENV)/has-package
	$(DEMO) --agent ego --out runs/demo/ego
	$(DEMO) --agent episodic-schema --out runs/demo/episodic-schema
	$(BIN)/python evaluate.py runs/demo/ego runs/demo/episodic-schema

test: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(MAKE) --no-print-directory --jobs 2 checks pytest

checks: $(VENV)/has-dev
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m zensical build --strict

pytest: $(VENV)/has-dev
	$(BIN)/pytest --quiet --numprocesses auto --dist worksteal

# The tests again, with every dependency but PyTorch at the lowest version that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv .venv-lowest
	grep -oE '"[a-z0-9_-]+(\[[a-z]+\])?>=[0-9.]+' pyproject.toml \
		| sed -E 's/"//; s/\[.*\]//; s/>=/==/' | grep -vE 'setuptools|^torch=' > .venv-lowest/lowest.txt
	.venv-lowest/bin/python -m pip install --quiet -c constraints.txt -c .venv-lowest/lowest.txt -e '.[dev]'
	.venv-lowest/bin/pytest --quiet --numprocesses auto --dist worksteal

bench: $(VENV)/has-bench
	$(BIN)/python -m benchmarks

# Rewrites the generated parts of docs/, and builds the manual into site/.
docs: $(VENV)/has-dev
	$(BIN)/python docs/generate.py
	$(BIN)/python -m zensical build --strict --clean

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-package: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	$(COMPILE)
	touch $@

$(VENV)/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[$*]'
	$(COMPILE)
	touch $@
