#!/usr/bin/env bash
# bash scripts/lock.sh [--upgrade]  resolves pyproject.toml into the three locks. Needs uv.
set -eo pipefail
cd "$(dirname "$0")/.."

# Each release of torch on PyPI is built for one CUDA and pins one Triton, so its version decides the rest.
resolve() {
    local name=$1 torch=$2
    shift 2
    echo "torch==$torch" | uv pip compile pyproject.toml --extra dev --constraints - \
        --universal --python-version 3.11 --no-annotate --quiet \
        --custom-compile-command "bash scripts/lock.sh" --output-file "requirements-$name.lock" "$@"
}

resolve ada 2.10.0 "$@"        # CUDA 12.8, Triton 3.6.0
resolve blackwell 2.13.0 "$@"  # CUDA 13.0, Triton 3.7.1

# A CPU build of torch needs no CUDA library, and a CUDA build asks pip for its own.
grep -Ev '^(nvidia|cuda)-' requirements-blackwell.lock >requirements-cpu.lock
