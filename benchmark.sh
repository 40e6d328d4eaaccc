#!/usr/bin/env bash
# bash benchmark.sh [PLAN] [options]  is  hw bench --kernels PLAN [options]
set -e
source "$(dirname "$0")/scripts/environment.sh"
use_environment kernel-homework

case $1 in
    "" | -* | asr | llm | ops) ;;
    *) set -- --kernels "$@" ;;
esac

# -P keeps the caller's files, such as a stray triton.py, from shadowing a library.
exec "$python" -P -m hw_course bench "$@"
