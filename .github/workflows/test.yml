# Runs the tests on Linux, macOS and Windows, and the linters on Linux.
# This workflow has not been run yet. Remove this note once it has passed.
name: test
on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
permissions:
  contents: read
concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true
defaults:
  run:
    shell: bash
jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
        python: ["3.11"]
        include:
          - { os: ubuntu-latest, python: "3.13" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - name: Install LIBSVM's tools, without which the comparisons with them are skipped
        if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y libsvm-tools
      - run: cargo test --locked
      - run: |
          python -m pip install --upgrade pip
          python -m pip install . --group test
      - run: python -m pytest -q
  lint:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: make lint
