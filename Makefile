PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: install demo test test-install lint format docs

# TORCH_INDEX=https://download.pytorch.org/whl/cpu spares several GB of CUDA libraries on Linux.
install: $(READY)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make install PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(if $(TORCH_INDEX),$(BIN)/python -m pip install -c constraints.txt --index-url $(TORCH_INDEX) --no-deps torch)
	$(BIN)/python -m pip install -c constraints.txt -e '.[dev,ray,server]'
	touch $@

demo: $(READY)
	$(BIN)/tgmvad demo

# A process for each core, with one thread each: these small models gain little from more.
test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n logical --maxprocesses 4 --dist loadfile

# Builds each distribution, and installs and uses it in clean environments, once with the lowest
# versions that it allows.
test-install: $(READY)
	$(BIN)/python -m pytest tests/install

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(READY)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

docs: $(READY)
	$(BIN)/python -m tgmvad.reference > docs/commands.md
