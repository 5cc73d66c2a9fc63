# Each target installs what it needs into .venv. `make help` lists them.
SHELL := bash
PYTHON ?= python3
CALLS ?= 1000000
SEED ?= 0
NUMPY_TESTS ?= $(addprefix _core.tests.test_,indexing indexerrors item_selection memmap api shape_base array_coercion \
	numeric multiarray ufunc umath umath_accuracy umath_complex) \
	$(addprefix lib.tests.test_,function_base nanfunctions arraypad arraysetops format) fft ma
LIBRARY_TESTS ?= scipy.ndimage scipy.fft scipy.signal.tests.test_signaltools scipy.stats.tests.test_stats \
	$(addprefix pandas.tests.,reshape reductions frame.indexing frame.test_reductions test_algos test_nanops test_take)
THRESHOLDS ?= default 0
BASE ?= main
BENCH ?= ^ops\.
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: help demo test lint bench asv-quick regress docs fuzz numpy-tests library-tests sanitize sanitize-quick \
	sanitize-threads check-wheel check-git-install check-compilers check-workflows platforms clean

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1:/p' Makefile | awk -F: '{ printf "make %-18s %s\n", $$1, $$2 }'

demo: .venv/with-ml-dtypes  ## Run each family of ops on realistic data, checked and timed against NumPy
	python examples/demo.py

test: .venv/with-test .venv/with-dask .venv/with-vulkan  ## Run the tests; ARGS go to pytest
	pytest $(ARGS)

lint: .venv/with-lint .venv/with-test .venv/with-dask .venv/with-vulkan  ## Check style and types
	ruff check
	ruff format --check
	cython-lint stridekit
	mypy

bench: .venv/with-bench  ## Time stridekit beside the installed peers; ARGS go to asv_bench/compare.py
	python asv_bench/compare.py --chart build/speedups.svg $(ARGS)

asv-quick: .venv/with-bench .venv/with-dask .venv/with-vulkan  ## Run every asv benchmark once
	cd asv_bench && asv machine --yes && asv run --python=same --quick --show-stderr $(ARGS)

regress: .venv/with-bench  ## Fail if the last commit is clearly slower than BASE, on the benchmarks that match BENCH
	cd asv_bench && asv machine --yes && asv continuous --factor 1.3 --interleave-rounds --bench '$(BENCH)' $(ARGS) '$(BASE)' HEAD

docs: .venv/with-docs  ## Build the manual into site/
	sphinx-build --quiet --fail-on-warning --doctree-dir build/doctrees docs site

fuzz: .venv/with-test  ## Compare CALLS random calls, drawn from SEED, with independent oracles
	python tests/support/fuzz.py --calls $(CALLS) --seed $(SEED)

numpy-tests: .venv/with-test  ## Run the NUMPY_TESTS of NumPy's own suite under accelerate, at each of the THRESHOLDS
	for least in $(THRESHOLDS); do tools/accelerated-tests $$least $(addprefix numpy.,$(NUMPY_TESTS)) $(ARGS) || exit; done

library-tests: .venv/with-test  ## Run the LIBRARY_TESTS of SciPy's and pandas' own suites in the same way
	pip install --quiet --disable-pip-version-check scipy pandas
	for least in $(THRESHOLDS); do tools/accelerated-tests $$least $(LIBRARY_TESTS) $(ARGS) || exit; done

sanitize: .venv/with-tools sanitize-threads  ## Run the tests under ASan and UBSan with bounds checks, and sanitize-threads
	tools/sanitize memory $(ARGS)

sanitize-quick: .venv/with-tools  ## Run a short fuzz under ASan and UBSan with bounds checks
	tools/sanitize quick

sanitize-threads: .venv/with-tools  ## Run the tests of the thread pool under ThreadSanitizer
	tools/sanitize threads

check-wheel: .venv/with-tools  ## Build the sdist and a wheel from it, and run the demo on that wheel
	rm -rf dist
	python -m build --no-isolation -Cbuild-dir=build/wheel
	tools/try-install dist/*.whl

check-git-install: .venv/with-tools  ## Install the last commit from its git URL, and run the demo on that
	tools/try-install "git+file://$(CURDIR)@$$(git rev-parse HEAD)"

check-compilers: .venv/with-test  ## Check all generated C with the newest GCC and Clang, and for other platforms; ONLY names some
	tools/check-compilers $(ONLY)

check-workflows: .venv/with-tools  ## Check the GitHub workflows with actionlint
	tools/check-workflows

platforms: .venv/with-tools  ## Run the demo and the tests on other Pythons, NumPys, compilers, CPUs and systems; ONLY names some
	tools/platforms $(ONLY)

clean:  ## Remove the environment and all that was built
	rm -rf .venv build dist site

.venv/bin/pip:
	$(PYTHON) -m venv .venv

.venv/with-tools: pyproject.toml Makefile | .venv/bin/pip
	tools/build-requirements | pip install --quiet --disable-pip-version-check --requirement /dev/stdin build ninja \
		'patchelf; sys_platform == "linux"'
	@touch $@

# The install is editable: importing stridekit rebuilds what has changed.
.venv/with-%: .venv/with-tools
	@echo "Installing stridekit[$*]. The first build takes a few minutes."
	pip install --quiet --disable-pip-version-check --no-build-isolation -Cbuild-dir=build/editable --editable '.[$*]'
	@touch $@
