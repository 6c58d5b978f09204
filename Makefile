PYTHON ?= python3
# Most tests spend their time waiting for servers, so there are more workers than cores.
WORKERS ?= 6
BIN := $(CURDIR)/.venv/bin
LINK := .dev/ansible_collections/leafwright/nats
COMPAT := $(CURDIR)/.dev/compat
BUILT := .dev/built/ansible_collections/leafwright/nats
SANITY := .dev/sanity/ansible_collections/leafwright/nats
MAIN_JOB ?= tests/integration/test_packaging.py tests/integration/test_install.py tests/integration/test_plan.py \
	tests/integration/test_links_flow.py::test_every_kind_on_every_route_copies_exactly_once \
	tests/integration/test_apps.py::test_the_manuals_apps_work_at_each_store_and_no_secret_is_shown

export PATH := $(BIN):$(PATH)
export ANSIBLE_HOME := $(CURDIR)/.dev/home
export ANSIBLE_COLLECTIONS_PATH := $(CURDIR)/.dev
export PYTHONPATH := $(CURDIR)/.dev:$(CURDIR)
export PIP_DISABLE_PIP_VERSION_CHECK := 1

# A pyenv shim is on the PATH even when its version is not active, so each candidate has to prove that it runs.
find-python = $(or $(shell for p in python$(1) $(HOME)/.pyenv/versions/$(1).*/bin/python; do \
	$$p -c '' 2>/dev/null && echo $$p && break; done),$(error make compat needs python$(1) on the PATH or in pyenv))

.PHONY: setup servers demo check test lint lint-python lint-ansible lint-docs pytest molecule matrix plans bench generate \
	dist built docs galaxy sanity compat compat-oldest compat-newest
.NOTPARALLEL:

setup: .venv/installed | $(LINK)

.venv/installed: requirements/dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "This needs Python 3.11 or later, but $(PYTHON) is: $$($(PYTHON) --version 2>&1)." \
			"Name another one: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; exit 1; }
	@echo "Installing the development tools into .venv"
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --require-hashes -r requirements/dev.txt
	@touch $@

$(LINK):
	@mkdir -p $(dir $@)
	@ln -s ../../.. $@

servers: setup
	@$(BIN)/python -m tools.servers >/dev/null

demo: setup
	@$(BIN)/python -m tools.demo

check: lint-python
	$(BIN)/pytest -n 2 tests/unit

test: lint pytest molecule

lint: lint-python lint-ansible lint-docs

lint-python: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

lint-ansible: setup
	$(BIN)/ansible-lint --offline --profile production

lint-docs: built
	$(BIN)/antsibull-docs lint-collection-docs --plugin-docs --skip-rstcheck $(BUILT)
	$(BIN)/antsibull-changelog lint-changelog-yaml changelogs/changelog.yaml
	$(BIN)/python -m tools.site --only-check

docs: built
	$(BIN)/python -m tools.site
	@echo "Open dist/site/index.html"

# antsibull-docs copies the whole directory that it is given, so it gets the built collection and not the checkout.
built: dist
	rm -rf .dev/built && mkdir -p $(BUILT) && tar -xzf dist/leafwright-nats-*.tar.gz -C $(BUILT)

pytest: servers
	$(BIN)/pytest -n $(WORKERS)

molecule: servers
	$(BIN)/molecule test

matrix: servers galaxy docs
	@if command -v npm >/dev/null; then $(BIN)/python -m tools.js_client >/dev/null; fi
	$(BIN)/pytest -n $(WORKERS) -m matrix
	$(BIN)/molecule test -s cluster
	@if $(BIN)/python -m tools.sshd check; then $(BIN)/molecule test -s fleet; fi

# Every deploy of the tests is planned first, held to its plan, and compared with it.
plans: servers
	TEST_PLANS_FIRST=1 $(BIN)/pytest -n $(WORKERS) -m '' tests/integration

bench: servers
	$(BIN)/python -m benchmarks

generate: setup
	$(BIN)/python -m tools.generate

dist: setup
	rm -f dist/leafwright-nats-*.tar.gz
	$(BIN)/python -m tools.dist

# The importer has no exit code for its warnings, and its lint cannot find the playbooks of a collection that is not
# installed. It gets tools of its own, since it holds ansible-lint to one version.
galaxy: dist $(COMPAT)/importer/installed
	cd .dev && env -u PYTHONPATH -u ANSIBLE_COLLECTIONS_PATH PATH=$(COMPAT)/importer/bin:$$PATH \
		python -m galaxy_importer.main ../dist/leafwright-nats-*.tar.gz >galaxy.log 2>&1 || { cat galaxy.log; exit 1; }
	! grep -E '^(ERROR|WARNING)' .dev/galaxy.log | grep -v 'Failed to find leafwright.nats.[a-z]* playbook'

# ansible-test refuses a collection that is reached through a link, so it gets a copy.
sanity: setup
	rm -rf $(SANITY) && mkdir -p $(SANITY)
	git ls-files -z --cached --others --exclude-standard ':!benchmarks' ':!tools' ':!tests/*.py' \
		| xargs -0 tar -cf - | tar -xf - -C $(SANITY)
	cd $(SANITY) && git init --quiet && env -u PYTHONPATH -u ANSIBLE_COLLECTIONS_PATH \
		$(BIN)/ansible-test sanity $(SANITY_OPTIONS)

compat: compat-oldest compat-newest

compat-oldest compat-newest: compat-%: servers $(COMPAT)/ansible-%/installed $(COMPAT)/modules/installed
	TEST_ANSIBLE_BIN=$(COMPAT)/ansible-$*/bin TEST_MODULE_PYTHON=$(COMPAT)/modules/bin/python \
		$(BIN)/pytest -n $(WORKERS) -m '' $(MAIN_JOB)

$(COMPAT)/importer/installed $(COMPAT)/ansible-oldest/installed: SERIES = 3.11
$(COMPAT)/ansible-newest/installed: SERIES = 3.13
$(COMPAT)/modules/installed: SERIES = 3.9
$(COMPAT)/%/installed: requirements/%.txt
	$(call find-python,$(SERIES)) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --require-hashes -r $<
	touch $@
