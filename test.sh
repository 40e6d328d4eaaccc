#!/usr/bin/env bash
# bash test.sh [--slow] [pytest options]
set -e
source "$(dirname "$0")/scripts/environment.sh"
use_environment kernel-homework "${dev_tools[@]}"

cd "$root"
exec "$python" -m pytest -n 2 --dist loadfile "$@"
