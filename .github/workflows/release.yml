# Builds the source archive and a tested wheel for each platform, as artifacts of a version tag.
# This workflow has not been run yet. Remove this note once it has passed.
name: release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
permissions:
  contents: read
jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --locked --out dist
          manylinux: auto
      - run: |
          python -m pip install --upgrade pip
          python -m pip install dist/*.whl --group test
          python -m pytest -q
      - name: Test with the oldest supported dependencies
        if: matrix.os == 'ubuntu-latest'
        run: |
          python -m venv "$RUNNER_TEMP/oldest"
          python -m pip --python "$RUNNER_TEMP/oldest" install dist/*.whl --group oldest
          "$RUNNER_TEMP/oldest/bin/pytest" -q
      - uses: actions/upload-artifact@v7
        with:
          name: wheel-${{ matrix.os }}
          path: dist
  sdist:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v7
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - uses: actions/upload-artifact@v7
        with:
          name: sdist
          path: dist
