#!/usr/bin/env bash
# bash scripts/tritons.sh [VERSION...] [-- pytest options]  runs the checker's tests on each release of Triton.
# Each release goes in a temporary folder, so the environment keeps its own. Without options, every slow test runs too.
set -e
source "$(dirname "$0")/environment.sh"
use_environment kernel-homework "${dev_tools[@]}"
cd "$root"

versions=()
while (($#)) && [[ $1 != -- ]]; do
    versions+=("$1")
    shift
done
((${#versions[@]})) || read -ra versions < <("$python" -c 'from hw_kernels.versions import TRIED; print(*TRIED)')
options=("${@:2}")
((${#options[@]})) || options=(--slow tests/kernels tests/course/test_{check,submissions,tilings,accesses}.py)

folders=$(mktemp -d)
trap 'rm -rf "$folders"' EXIT
failed=()
for version in "${versions[@]}"; do
    say "Triton $version"
    "$python" -m pip install --quiet --no-deps --target "$folders/$version" "triton==$version.*"
    PYTHONPATH=$folders/$version bash test.sh "${options[@]}" || failed+=("$version")
    rm -rf "${folders:?}/$version"
done
((${#failed[@]} == 0)) || { say "The tests failed on Triton ${failed[*]}."; exit 1; }
