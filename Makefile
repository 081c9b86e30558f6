PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: install demo bytecode test test-recovery lint pins

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt .python-version
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "Actune needs Python 3.14: set PYTHON")'
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

demo: install
	@$(BIN)/actune run demo

# The tests start many Pythons, which would each compile the source where bytecode is not written.
bytecode: install
	$(BIN)/python -m compileall -q actune search_spaces workers service

test: bytecode
	$(BIN)/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder -m "not recovery"

test-recovery: bytecode
	$(BIN)/pytest --numprocesses=2 --dist=loadfile -m recovery

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Torch brings the CUDA packages that suit the platform, so those are left unpinned.
pins:
	$(BIN)/pip freeze --exclude-editable | grep -viE '^(nvidia-|cuda-|triton)' > constraints.txt
