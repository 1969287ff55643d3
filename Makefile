PYTHON ?= python3
BIN := .venv/bin
# The tests and the studies run one process a core, so each process keeps to one thread.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
PEERS := .peers/fairlearn .peers/causalml .peers/dowhy .peers/matchit .peers/oxonfair .peers/error-parity .peers/causal-learn

.PHONY: demo test test-oldest lint docs spark bench calibrate

demo: .venv/.package
	$(BIN)/causalfair demo berkeley --out berkeley.html
	$(BIN)/causalfair demo compas --out compas.html

test: .venv/.test
	$(ONE_THREAD) $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal

test-oldest: .venv-oldest/.installed
	$(ONE_THREAD) .venv-oldest/bin/python -m pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The pages keep their places in the repository, so that one set of links serves both.
docs: .venv/.docs
	rm -rf build/manual
	mkdir -p build/manual
	tar -cf - *.md docs/*.md docs/*.png datasets/*.md datasets/*/*.md notebooks/*.ipynb | tar -xf - -C build/manual
	$(BIN)/mkdocs build --strict
	@echo "To read and search it: $(PYTHON) -m http.server --bind 127.0.0.1 --directory build/site"

spark: .venv/.spark

bench: .venv/.test $(addsuffix /.installed,$(PEERS))
	$(BIN)/python -m benchmarks.speed $(ARGS)

calibrate: .venv/.package
	$(ONE_THREAD) $(BIN)/python -m benchmarks.calibration --jobs -1 $(ARGS)

.venv/.package: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.%: .venv/.package
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

# Every dependency is pinned to the lower bound that pyproject.toml declares for it.
.venv-oldest/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	grep -oE '"[a-z0-9-]+>=[0-9.]+"' $< | tr -d '"' | sed 's/>=/==/' > $(@D)/oldest.txt
	$(@D)/bin/python -m pip install --quiet --constraint $(@D)/oldest.txt --editable '.[test,spark]'
	touch $@

.peers/matchit/.installed:
	micromamba create --yes --quiet --prefix $(CURDIR)/$(@D) --channel conda-forge r-matchit
	touch $@

# DoWhy has no current release for Python 3.14. error-parity needs numpy 1, which later Pythons and pyarrows refuse.
.peers/dowhy/.installed .peers/error-parity/.installed: .peers/%/.installed:
	micromamba create --yes --quiet --prefix $(CURDIR)/$(@D) --channel conda-forge python=3.12 pip
	$(@D)/bin/python -m pip install --quiet $* 'pyarrow<18'
	touch $@

.peers/%/.installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet $* pyarrow
	touch $@
