"""Step 7: time a kernel, and say how fast it moves its bytes.

`gpu.launch()` queues the kernel, `gpu.wait()` returns once the queue is empty, and `gpu.clock()` gives seconds.

The lesson is hw_course/lessons/first-steps/7-measuring.md.
"""

from statistics import median

from hw_course.teach.device import Gpu


def measuring(gpu: Gpu, repeats: int, bytes_moved: int) -> list[float]:
    """The typical time of one run, in milliseconds, and the bandwidth at that time, in GB/s."""
    # SOLUTION: warm up, time `repeats` runs one by one, and set `milliseconds` and `gigabytes_per_second`.
    gpu.launch()
    gpu.wait()
    times = []
    for _ in range(repeats):
        start = gpu.clock()
        gpu.launch()
        gpu.wait()
        times.append(gpu.clock() - start)
    seconds = median(times)
    milliseconds, gigabytes_per_second = seconds * 1e3, bytes_moved / seconds / 1e9
    # END SOLUTION
    return [milliseconds, gigabytes_per_second]
