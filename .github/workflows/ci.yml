name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    # The tests run Debian 12's builds of ns-3, ns-2, tshark and Chromium.
    container:
      image: rust:1.95-bookworm
      # Tests of the exports make network and mount namespaces, which Docker otherwise forbids.
      options: --privileged
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - name: Install Python and the Rust linters
        run: |
          apt-get update
          apt-get install --yes python3-dev python3-venv
          rustup component add clippy rustfmt
      - uses: Swatinem/rust-cache@v2
      - name: Lint and test
        run: bash .ci/run

  wheel:
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --out dist
          manylinux: "2_28"
      - name: Analyse a sample with the wheel, outside the checkout
        working-directory: ${{ runner.temp }}
        run: |
          pip install "$GITHUB_WORKSPACE"/dist/*.whl
          pathlens analyze "$GITHUB_WORKSPACE/sample_traces/parallel-transfer.pcap.zst" -o analysis
      - uses: actions/upload-artifact@v6
        with:
          name: wheel-${{ matrix.runner }}
          path: dist

  sdist:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - name: Check that it builds
        run: pip wheel --no-deps --wheel-dir "$RUNNER_TEMP" dist/*.tar.gz
      - uses: actions/upload-artifact@v6
        with:
          name: sdist
          path: dist
