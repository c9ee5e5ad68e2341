UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: build demo test lint wheel clean

# Compiled ahead, because a command that may not write bytecode takes twice as long to start.
build: $(UV)
	$(UV) sync --frozen --compile-bytecode
	$(BIN)/python -m compileall -q pathlens

# Without the tools for tests and lint, which stay if they are there.
demo: $(UV)
	$(UV) sync --frozen --no-dev --inexact --compile-bytecode
	$(BIN)/pathlens analyze sample_traces/parallel-transfer.pcap.zst -o demo.pathlens

test: lint
	cargo test --locked --workspace --exclude pathlens-bindings
	$(BIN)/pytest --numprocesses auto

lint: build
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/stubtest pathlens._core
	$(BIN)/lint-imports
	cargo fmt --all --check
	PYO3_PYTHON=$(CURDIR)/$(BIN)/python cargo clippy --locked --workspace --all-targets -- -D warnings

wheel: build
	$(BIN)/maturin build --release --sdist --out dist

clean:
	rm -rf .tools .venv dist target demo.pathlens pathlens/*.so

$(UV):
	python3 -m venv .tools
	.tools/bin/pip install --quiet "uv>=0.13,<0.14"
