"""Step 7: time a kernel, and say how fast it moves its bytes.

`gpu.launch()` queues the kernel, `gpu.wait()` returns once the queue is empty, and `gpu.clock()` gives seconds.

The lesson is hw_course/lessons/first-steps/7-measuring.md.

Check it with `hw check measuring`; --hint and --debug help.
"""

from statistics import median

from hw_course.teach.device import Gpu


def measuring(gpu: Gpu, repeats: int, bytes_moved: int) -> list[float]:
    """The typical time of one run, in milliseconds, and the bandwidth at that time, in GB/s."""
    # TODO: warm up, time `repeats` runs one by one, and set `milliseconds` and `gigabytes_per_second`.
    raise NotImplementedError("TODO: put your code in place of this line")
    return [milliseconds, gigabytes_per_second]
