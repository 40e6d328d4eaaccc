#!/usr/bin/env bash
# Gradescope runs this once, as root on Ubuntu, to build the autograder's image.
set -e
cd "$(dirname "$0")"

apt-get update
apt-get install --yes python3-pip

# Ubuntu 22.04 has Python 3.10, so uv fetches a newer one.
python3 -m pip install --target tools uv
tools/bin/uv venv --seed --python 3.11 kit/.venv

export HW_LOCK=cpu PIP_NO_CACHE_DIR=1 PIP_EXTRA_INDEX_URL=${PIP_EXTRA_INDEX_URL:-https://download.pytorch.org/whl/cpu}
source kit/scripts/environment.sh
prepare_venv
