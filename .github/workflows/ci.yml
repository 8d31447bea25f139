name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    # Debian, because .ci/run installs its Chromium; Ubuntu's is a snap.
    container: python:3.14-bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  macos-and-windows:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        # macos-latest has Apple silicon. llvmlite has no wheel for Intel Macs.
        os: [macos-latest, windows-latest]
    steps:
      # Tests compare some files byte for byte, so Git must leave their line ends alone.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: python -m pip install -e ".[test]"
      # The page is the same on every system, so the browser tests run on Linux alone.
      - run: python -m pytest --ignore tests/explorer/test_browser.py
