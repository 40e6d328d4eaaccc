"""A real Slurm of one node, on loopback, with its own ports, files and munge key."""

import getpass
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from ipaddress import ip_address
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

SEARCH = f"{os.environ['PATH']}:/usr/sbin"

# The node claims more than the machine may have, and a GPU that is an empty file.
CONFIG = """\
ClusterName=test
SlurmctldHost={host}({address})
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
SlurmUser={user}
SlurmdUser={user}
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName={host} NodeAddr={address} CPUs=4 RealMemory=40000 Gres=gpu:1
PartitionName=main Nodes=ALL Default=YES State=UP
PartitionName=other Nodes=ALL State=UP
"""


@contextmanager
def cluster():
    """While it lives, SLURM_CONF leads every Slurm command to it."""
    host = socket.gethostname().partition(".")[0]
    address = socket.gethostbyname(socket.gethostname())  # the only single address that Slurm can be told to listen on
    give_up = pytest.fail if os.environ.get("HW_NEEDS_SLURM") else pytest.skip
    if not all(shutil.which(program, path=SEARCH) for program in ("munged", "slurmctld", "slurmd", "sbatch")):
        give_up("needs Debian's munge, slurmctld, slurmd and slurm-client")
    if not ip_address(address).is_loopback:
        give_up(f"Slurm would listen on {address}; give {host} a loopback address in /etc/hosts")

    # Not pytest's folder, whose path may be too long for a socket.
    with TemporaryDirectory(prefix="slurm-") as scratch, pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        folder = Path(scratch)
        configure(folder, host, address)
        for name in [name for name in os.environ if name.startswith(("SLURM_", "SBATCH_"))]:
            patch.delenv(name)
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        # --force accepts a socket that other users cannot reach.
        stack.enter_context(daemon(folder, "munged", "-F", "--force", f"--socket={folder}/munge.socket", *files))
        wait_until((folder / "munge.socket").exists, folder)
        stack.enter_context(daemon(folder, "slurmctld", "-D"))
        stack.enter_context(daemon(folder, "slurmd", "-D"))
        wait_until(lambda: ask("sinfo", "--noheader", "--format=%T") == "idle", folder)
        try:
            yield folder
        finally:  # a job would outlive the daemons
            ask("scancel", "--me")
            wait_until(lambda: not ask("squeue", "--noheader"), folder)


def configure(folder, host, address):
    with socket.create_server((address, 0)) as one, socket.create_server((address, 0)) as other:
        ports = one.getsockname()[1], other.getsockname()[1]
    config = CONFIG.format(host=host, address=address, ports=ports, folder=folder, user=getpass.getuser())
    (folder / "slurm.conf").write_text(config)
    (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu0\n")
    (folder / "gpu0").touch()
    (folder / "munge.key").touch(mode=0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "state").mkdir()
    (folder / "spool").mkdir()


@contextmanager
def daemon(folder, program, *flags):
    """In a session of its own, so that Ctrl-C leaves it there to cancel the jobs."""
    with (folder / f"{program}.log").open("w") as log:
        command = [shutil.which(program, path=SEARCH), *flags]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
    try:
        yield
    finally:
        process.terminate()
        process.wait()


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def wait_until(condition, folder, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            pytest.fail("\n".join([f"waited {seconds} s for Slurm", *map(Path.read_text, folder.glob("*.log"))]))
        time.sleep(0.1)
