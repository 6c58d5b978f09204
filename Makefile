PYTHON ?= python3
WORKERS ?= 4
BIN := $(CURDIR)/.venv/bin
LINK := .dev/ansible_collections/leafwright/nats

export PATH := $(BIN):$(PATH)
export ANSIBLE_HOME := $(CURDIR)/.dev/home
export ANSIBLE_COLLECTIONS_PATH := $(CURDIR)/.dev
export PYTHONPATH := $(CURDIR)/.dev:$(CURDIR)

.PHONY: setup test lint pytest

setup: .venv/installed $(LINK)

.venv/installed: requirements/dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --require-hashes -r requirements/dev.txt
	touch $@

$(LINK):
	mkdir -p $(dir $@)
	ln -s ../../.. $@

test: lint pytest

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

pytest: setup
	$(BIN)/pytest -n $(WORKERS)
