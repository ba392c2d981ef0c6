PYTHON ?= python3
BIN := .venv/bin

# uv installs: yours if you have it, or else one in .venv. It reads none of pip's settings, so it is
# given pip's index and the system's certificate authorities.
UV := $(shell uv --version >/dev/null 2>&1 && echo uv || echo $(BIN)/uv)
INDEX = $(or $(UV_DEFAULT_INDEX),$(PIP_INDEX_URL),$(shell $(PYTHON) -m pip config get global.index-url 2>/dev/null))
INSTALL = UV_SYSTEM_CERTS=true $(patsubst %,UV_DEFAULT_INDEX='%',$(INDEX)) $(UV) pip install --quiet --python $(BIN)/python
PYSPARK = $(shell grep -o '"pyspark[<>=][^"]*"' pyproject.toml)

# Python compiles only the modules that are used, and must be allowed to keep them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test slow long integration bench lint

demo: .venv/.base
	$(BIN)/sparkcrawl demo

test: .venv/.test
	$(BIN)/pytest -n 2 --dist loadgroup

slow: .venv/.test
	$(BIN)/pytest -m slow -n 2 --dist loadgroup --durations 15

long: .venv/.test
	$(BIN)/pytest -m long

integration: .venv/.test
	$(BIN)/pytest -m integration -n 2 --dist loadgroup --durations 15

bench: .venv/.test
	$(BIN)/python -m benchmarks $(ARGS)

lint: .venv/.test .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.made:
ifeq ($(UV),uv)
	$(PYTHON) -m venv --without-pip .venv
else
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
endif
	@printf '[bdist_wheel]\ncompression = stored\n' > .venv/build.cfg
	@touch $@

# pyspark comes as source only, and most of its build is compressing jars that are unpacked again at
# once, which build.cfg turns off. Installed by itself, it is not also fetched for its metadata.
.venv/.base: pyproject.toml .venv/.made
	@echo "Installing sparkcrawl into .venv. pyspark is a download of 450 MB."
	@DIST_EXTRA_CONFIG="$(CURDIR)/.venv/build.cfg" $(INSTALL) --no-deps $(PYSPARK)
	@$(INSTALL) --editable . pip
	@touch $@

.venv/.test .venv/.lint: .venv/.%: .venv/.base
	@echo "Installing the $* tools into .venv."
	@$(INSTALL) --editable '.[$*]'
	@touch $@
