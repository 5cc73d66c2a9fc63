# Installs stridekit as a user would, and runs the demo and the tests on each system's real hardware.
name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
        python: ["3.11", "3.x"] # These are the oldest Python that stridekit supports, and the newest release.
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install ".[test,dask]"
      # With -P, Python imports the installed package instead of the unbuilt source in this folder.
      - run: python -P -c "import stridekit; stridekit.show_config()"
      - run: python -P examples/demo.py
      - run: python -P -m pytest

  # .ci/run has no time for these checks.
  slow-checks:
    strategy:
      fail-fast: false
      matrix:
        target: [sanitize-quick, check-wheel, asv-quick]
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.x"
      - run: make ${{ matrix.target }}
