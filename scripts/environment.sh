# shellcheck shell=bash disable=SC2034
# Finds or makes the Python environment for the launchers; docs/setup.md is the manual.
# Written for bash 3.2, which macOS ships. Standard output is left to the command that follows.

root=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
venv=$root/.venv
dev_tools=(hypothesis import-linter mypy playwright pytest pytest-xdist ruff)

say() { echo "$*" >&2; }
fail() { say "$*"; exit 3; }

# Sets $python to an interpreter that has the named packages: the active one, or else that of .venv.
use_environment() {
    python=${PYTHON:-python3}
    if ! has_packages "$@"; then
        prepare_venv >&2
        python=$venv/bin/python
    fi
    # Run the code of this checkout, even where the environment holds another copy.
    export PYTHONPATH=$root:$root/kernels${PYTHONPATH:+:$PYTHONPATH}
}

has_packages() {
    "$python" -c 'import sys, importlib.metadata as m; [m.version(name) for name in sys.argv[1:]]' "$@" &>/dev/null
}

# Names the lock for the first card: the newest CUDA that both it and its driver support.
choose_lock() {
    local card pattern='^([0-9]+)\.([0-9]), ([0-9]+)\.'  # "8.9, 550.54.15"
    card=$(nvidia-smi --query-gpu=compute_cap,driver_version --format=csv,noheader 2>/dev/null) || true
    if ! [[ $card =~ $pattern ]]; then
        echo cpu
        return
    fi

    local sm=${BASH_REMATCH[1]}${BASH_REMATCH[2]} driver=${BASH_REMATCH[3]}
    if ((sm >= 75 && driver >= 580)); then
        echo blackwell
    elif ((sm >= 70 && driver >= 525)); then
        echo ada
    else
        say "This GPU (sm_$sm, driver $driver) is unusable: torch needs sm_70 and driver 525. Pass --device cpu."
        echo cpu
    fi
}

prepare_venv() {
    local wanted name lock stamp
    wanted=${HW_LOCK:-$(choose_lock)}
    [[ -f $root/requirements-$wanted.lock ]] || fail "HW_LOCK is '$wanted', but must be ada, blackwell or cpu."

    # A .venv keeps its first lock: two builds of CUDA would overwrite each other's files.
    name=$(cat "$venv/lock-name" 2>/dev/null) || name=$wanted
    [[ $name == "$wanted" ]] || say "Keeping the $name lock. To switch to $wanted, delete $venv."
    lock=$root/requirements-$name.lock

    # The stamp is written last, so an interrupted install resumes. It includes the path, as an editable install does.
    stamp="$root $(cat "$lock" "$root/pyproject.toml" | cksum)"
    [[ -x $venv/bin/python && $(cat "$venv/stamp" 2>/dev/null) == "$stamp" ]] && return

    "$venv/bin/python" -m pip --version &>/dev/null || create_venv
    rm -f "$venv/stamp"
    echo "$name" >"$venv/lock-name"
    say "Installing requirements-$name.lock into $venv."
    if [[ $name == cpu && $OSTYPE == linux* ]]; then
        say "PyPI's torch brings gigabytes of CUDA libraries; docs/setup.md says how to go without them."
    fi
    pip_install --requirement "$lock"
    pip_install --no-deps --editable "$root"
    echo "$stamp" >"$venv/stamp"
}

create_venv() {
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' &>/dev/null ||
        fail "Python 3.11 or newer is needed, and '$python' is older or missing. Name another, as in PYTHON=python3.12."
    "$python" -c 'import ensurepip, venv' &>/dev/null ||
        fail "'$python' cannot make a virtual environment. On Debian and Ubuntu, install python3-venv."
    "$python" -m venv "$venv"
}

# Without PYTHONPATH, pip cannot mistake a package outside .venv for one that is installed.
pip_install() {
    PYTHONPATH='' "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@" ||
        fail "The install failed, for the reason above. Run the same command again to resume it."
}
