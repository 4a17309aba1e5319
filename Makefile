# Every target first sets up .venv and builds the package into it.
PYTHON ?= python3
BIN := .venv/bin
SOURCES := Cargo.toml Cargo.lock pyproject.toml $(shell find src python -name '*.rs' -o -name '*.py' -o -name '*.pyi')
export PYO3_PYTHON := $(abspath $(BIN)/python)

.PHONY: demo test lint bench sweep notices

demo: .venv/built
	$(BIN)/python examples/demo.py

# The kernels and the solver are tested at each vector level that the machine has.
test: .venv/test
	for level in best avx2 scalar; do SVMRS_SIMD=$$level cargo test --quiet || exit 1; done
	$(BIN)/pytest -q
	for level in avx2 scalar; do \
		SVMRS_SIMD=$$level $(BIN)/pytest -q tests/test_kernels.py tests/test_optimum.py || exit 1; \
	done

lint: .venv/lint
	cargo fmt --check
	cargo clippy --quiet --all-targets --all-features -- -D warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/stubtest --mypy-config-file pyproject.toml svmrs._core

# make bench DATA=folder runs the workloads on real data.
bench: .venv/bench
	$(BIN)/pytest benches -q --timeout=0 $(if $(DATA),--data=$(DATA))

# Repeats the README's headline on a new seed, or with SEED=number on a known one.
sweep: .venv/bench
	$(BIN)/python benches/sweep.py $(if $(SEED),--seed=$(SEED))

notices:
	cargo about generate --locked --all-features --config packaging/about.toml \
		--output-file THIRD-PARTY-NOTICES packaging/about.hbs

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade 'pip>=25.1'

.venv/built: $(SOURCES) | $(BIN)/python
	$(BIN)/pip install --quiet .
	touch $@

.venv/test .venv/lint .venv/bench: .venv/built
	$(BIN)/pip install --quiet --group $(@F)
	touch $@
