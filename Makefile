# .python-version names the newest Python that Ray has a build for. All but the Ray tests also run on a newer one.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
WORKERS ?= 4

.PHONY: demo test test-cluster test-gpu test-all lint bench proof screenshots frameworks lock

demo: $(BIN)/clusterdash
	$(BIN)/clusterdash demo

# Needs no root and no GPU. Most of it is waiting, so it pays to have more workers than cores.
test: $(BIN)/pytest
	$(BIN)/pytest -q --ignore tests/cluster --ignore tests/gpu -m 'not cluster' -n $(WORKERS) --dist loadscope

# Real sshd hosts in network namespaces, and the real frameworks. Needs root on Debian or Ubuntu.
test-cluster: $(BIN)/pytest frameworks
	$(BIN)/pip install -q -c requirements.lock -e '.[ray]'
	$(BIN)/pytest -q -m cluster -n 2 --dist loadscope

# Real NVML, CUDA and NCCL. Needs Linux and an idle NVIDIA GPU, so CI does not run it.
test-gpu: $(BIN)/pytest
	$(BIN)/pip install -q torch transformers accelerate lightning
	$(BIN)/pytest -q -m gpu

test-all: test test-cluster

lint: $(BIN)/pytest
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# ONLY=start,output picks some of them.
bench: $(BIN)/pytest frameworks
	$(BIN)/python -m tests.benchmarks $(ONLY)

proof: $(BIN)/pytest frameworks
	$(BIN)/python -m tests.proofs.verdicts
	$(BIN)/python -m tests.proofs.chaos 0 299 10
	$(BIN)/python -m tests.proofs.chaos 1000 1099 8

screenshots: $(BIN)/pytest frameworks
	$(BIN)/python -m screenshots.make

frameworks:
	PYTHON=$(PYTHON) tests/tools/install-frameworks

lock: $(BIN)/pytest
	$(BIN)/pip freeze --exclude-editable > requirements.lock

$(BIN)/clusterdash: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c requirements.lock -e .
	$(BIN)/python -m compileall -q clusterdash
	touch $@

$(BIN)/pytest: $(BIN)/clusterdash
	$(BIN)/pip install -q -c requirements.lock -e '.[dev]'
	touch $@
