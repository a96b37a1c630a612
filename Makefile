PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run binary test-binary test browser test-install test-faults test-clients lint bench soak bench-curves bench-peer bench-survey bench-recall docs screenshots pins

run: $(VENV)/.installed
	@$(BIN)/ryvna serve $(ARGS)

test: $(VENV)/.installed-dev browser
	$(BIN)/pytest --numprocesses auto --dist loadfile --no-loadscope-reorder $(ARGS)

browser: $(VENV)/.installed-dev
	-@{ command -v chromium || command -v chromium-browser || command -v google-chrome; } > /dev/null \
	|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq chromium; } \
	|| $(BIN)/playwright install chromium

test-install: $(VENV)/.installed-dev
	$(BIN)/pytest -m install

binary: $(VENV)/.installed-dev
	rm -rf build dist
	ORT_DISABLE_TELEMETRY=1 $(BIN)/pyinstaller --log-level WARN --distpath build/folder --workpath build/work packaging/ryvna.spec
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir dist .
	$(BIN)/python packaging/pack.py build/folder/ryvna dist/ryvna-linux-$$(uname -m)
	cd dist && sha256sum ryvna* > SHA256SUMS

test-binary: binary
	$(BIN)/pytest -m binary tests/test_binary.py $(ARGS)

# The server and the clients run in a network namespace that has only loopback.
test-clients: $(VENV)/.installed-dev .clients/.installed .clients/ntfy/bin/ntfy
	unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' - $(BIN)/pytest -m clients tests/clients $(ARGS)

# `make test` runs a short round of these. SEED=n makes other choices.
test-faults: $(VENV)/.installed-dev
	RYVNA_FAULTS=long RYVNA_FAULTS_SEED=$(or $(SEED),9) $(BIN)/pytest tests/faults $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed
	@$(BIN)/python -m bench $(ARGS)

soak: $(VENV)/.installed
	@$(BIN)/python -m bench.soak $(ARGS)

bench-curves: $(VENV)/.installed-dev
	@$(BIN)/python -m bench.curves docs/images/curves.svg $(ARGS)

bench-peer: $(VENV)/.installed
	@$(BIN)/python -m bench.peer "$(or $(PEER),$(error Name its environment: make bench-peer PEER=path))" $(ARGS)

bench-survey: $(VENV)/.installed
	@$(BIN)/python -m bench.survey $(ARGS)

bench-recall: $(VENV)/.installed
	@$(BIN)/python -m bench.recall "$(or $(DATA),$(error Name a data set: make bench-recall DATA=path))" $(ARGS)

docs: $(VENV)/.installed
	$(BIN)/ryvna reference > docs/reference.md

screenshots: $(VENV)/.installed-dev browser
	$(BIN)/python -m docs.screenshots

# Records the versions now installed. Names and versions only, so that it works with any package index.
pins: $(VENV)/.installed-dev
	$(BIN)/pip freeze --exclude-editable > constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Ryvna needs Python 3.11 or newer. Name one, as in: make run PYTHON=python3.13")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@ $(VENV)/.installed

.clients/node/bin/node:
	mkdir -p .clients
	if node -e 'process.exit(+(parseInt(process.versions.node) < 24))'; \
	then mkdir -p $(@D) && ln -sf "$$(node -p process.execPath)" $@; \
	else micromamba create --yes --quiet --prefix "$(CURDIR)/.clients/node" --channel conda-forge nodejs=24; fi

.clients/ntfy/bin/ntfy:
	micromamba create --yes --quiet --prefix "$(CURDIR)/.clients/ntfy" --channel conda-forge ntfy=2.21

.clients/.installed: tests/clients/package.json | .clients/node/bin/node
	cp $< .clients/
	PATH="$(CURDIR)/.clients/node/bin:$$PATH" npm install --prefix .clients --ignore-scripts --no-package-lock --no-audit --no-fund
	@touch $@
