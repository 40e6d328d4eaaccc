"""Run a function on a Slurm cluster, through submitit.

>>> run_on_slurm(abs, [-1, -2], Path("logs"), name="abs", gpu=False, minutes=5, memory_gb=1)
[1, 2]

There is no option for a partition or an account. sbatch reads those from its own variables, such as
SBATCH_PARTITION, and such variables also override the GPU, the time and the memory that are requested here.
"""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stderr
from functools import partial
from io import StringIO
from itertools import count
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING, Any, TypeVar

from hw_kernels.errors import UnavailableError, UserError

if TYPE_CHECKING:
    from submitit import Job

T = TypeVar("T")
R = TypeVar("R")

ASK_EVERY_S = 15  # not more often, because a whole class shares one Slurm controller


def run_on_slurm(
    function: Callable[[T], R],
    items: Iterable[T],
    folder: Path,
    *,
    name: str,
    gpu: bool,
    minutes: int,
    memory_gb: int,
    tick: Callable[[], None] = lambda: None,
) -> list[R]:
    """Run `function(item)` for each item, as one job array. Logs go under `folder`, which the nodes must share.

    The limits are for each item, and `tick` is called every second. The first failure is raised once every job has
    ended. Ctrl-C cancels the jobs.
    """
    require_slurm()
    if not (items := list(items)):
        return []
    from submitit import SlurmExecutor
    from submitit.core.utils import FailedJobError

    executor = SlurmExecutor(new_folder(folder, name))
    executor.update_parameters(
        job_name=name,
        time=minutes,
        mem=f"{memory_gb}G",
        gres="gpu:1" if gpu else None,
        cpus_per_task=4 if gpu else 1,
        stderr_to_stdout=True,
        use_srun=False,  # one process needs no job step, and the batch script has all that was asked for
        wckey=None,
    )
    try:
        with redirect_stderr(StringIO()):  # submitit prints a refusal as well as raising it
            jobs = executor.map_array(partial(in_job, function), items)
    except FailedJobError as refusal:
        reasons = (line.removeprefix("sbatch: ").removeprefix("error: ") for line in str(refusal).splitlines())
        raise UserError(f"sbatch refused the job: {'; '.join(reasons)}") from refusal

    array = jobs[0].job_id.partition("_")[0]
    try:
        wait(array, jobs, tick)
    except BaseException:
        subprocess.run(["scancel", array])
        raise
    return [result_of(job) for job in jobs]


def require_slurm() -> None:
    if not all(map(shutil.which, ("sbatch", "srun", "squeue", "scancel"))):
        raise UnavailableError("there is no Slurm here; run this on a cluster's login node, or without --slurm")


def new_folder(parent: Path, name: str) -> Path:
    """Each run gets its own folder, because results are named by job number, and Slurm reuses the numbers."""
    parent = parent.absolute()
    if set(str(parent)) & set("%\\\n"):
        raise UserError(f"Slurm cannot write logs under {parent}: it misreads %, \\ and line breaks in a path")
    try:
        parent.mkdir(parents=True, exist_ok=True)
        return Path(mkdtemp(prefix=f"{name}-", dir=parent))
    except OSError as error:
        raise UserError(f"Slurm's logs cannot be written under {parent}: {error.strerror}") from error


def in_job(function: Callable[[T], R], item: T) -> R | UserError:
    """A job that Slurm stops must end before its child processes do, or it would report that they crashed.

    Slurm sends every process SIGCONT, and then SIGTERM, children first. submitit ignores both. Ending at SIGCONT
    also ends a job that was suspended, whose clocks would be wrong anyway.
    """
    signal.signal(signal.SIGCONT, lambda *_: signal.raise_signal(signal.SIGTERM))
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)  # submitit would queue the job again
    try:
        return function(item)
    except UserError as error:
        return error  # if it were raised, submitit would keep only its traceback


def wait(array: str, jobs: Sequence["Job[Any]"], tick: Callable[[], None]) -> None:
    """A killed job leaves no result, so watch the queue too. submitit would use sacct, which some clusters lack."""
    for second in count(1):
        if all(map(has_result, jobs)) or (second % ASK_EVERY_S == 0 and has_left_the_queue(array)):
            return
        tick()
        time.sleep(1)


def has_result(job: "Job[Any]") -> bool:
    job.paths.folder.touch()  # or NFS may answer from its cache
    return job.paths.result_pickle.exists()


def has_left_the_queue(array: str) -> bool:
    """If squeue fails, assume that the jobs still run: they go on while the controller is busy or restarts."""
    unfiltered = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    command = ["squeue", "--me", "--all", "--noheader", "--format=%F"]
    queue = subprocess.run(command, env=unfiltered, capture_output=True, text=True)
    return queue.returncode == 0 and array not in queue.stdout.split()


def result_of(job: "Job[R | UserError]") -> R:
    log = job.paths.stdout
    if not has_result(job) and not log.exists():
        raise UserError(f"Slurm job {job.job_id} left no {log}: it was cancelled, or its node cannot write there")
    if not has_result(job) or job.exception():
        raise UserError(f"Slurm job {job.job_id} failed or was stopped; see {log}")
    if isinstance(result := job.result(), UserError):
        raise result
    return result
