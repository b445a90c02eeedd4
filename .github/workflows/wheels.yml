# Builds a wheel for each platform, and tests it on a runner that has no toolchain.
name: wheels

on:
  push:
    tags: ["v*"]
  pull_request:
    paths:
      - .github/workflows/wheels.yml
      - environment.yml
      - pyproject.toml
      - "cmake/**"
      - "utils/*wheel*"
      - utils/bundle_libraries.py
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash -el {0}
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/micromamba-bin/micromamba
      - run: echo "$RUNNER_TEMP/micromamba-bin" >>"$GITHUB_PATH"
      - if: runner.os == 'Linux'
        run: utils/build-wheel.sh dist
      - if: runner.os == 'macOS'
        env:
          MACOSX_DEPLOYMENT_TARGET: "14.0"
        run: |
          micromamba create --yes --file environment.yml
          micromamba activate mil-mlir
          pip install delocate
          pip wheel --no-deps --wheel-dir plain .
          delocate-wheel --wheel-dir dist plain/*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}
          path: dist/*.whl

  test:
    needs: build
    # One platform's failure should not hide the others' results.
    if: ${{ !cancelled() }}
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
        python: ["3.11", "3.13"]
        exclude:
          # The macOS wheel serves only the Python that built it.
          - { runner: macos-15, python: "3.13" }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}
          path: dist
      - run: utils/test-wheel.sh dist/*.whl
