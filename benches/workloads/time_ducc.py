"""Times ducc0's w-gridder on the rows that the benchmark wrote to a folder.

Prints the median seconds to image and to predict, and the peak bytes that imaging added.
"""

import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import ducc0
import numpy as np


def peak_bytes() -> int:
    # getrusage would count the peak of the parent, which a child inherits.
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def median_seconds(work: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    folder = Path(sys.argv[1])
    size, threads, runs = map(int, sys.argv[2:5])
    pixel, epsilon = map(float, sys.argv[5:7])
    uvw = np.fromfile(folder / "uvw").reshape(-1, 3)
    frequencies = np.fromfile(folder / "frequencies")
    shape = (len(uvw), len(frequencies))
    mask = np.fromfile(folder / "unflagged", np.uint8)
    data = np.random.default_rng(0).random((shape[0], 2 * shape[1]), np.float32).view(np.complex64)
    image = np.ones((size, size), np.float32)
    common = {
        "uvw": uvw,
        "freq": frequencies,
        "vis": data,
        "dirty": image,
        "pixsize_x": pixel,
        "pixsize_y": pixel,
        "epsilon": epsilon,
        "do_wgridding": True,
        "divide_by_n": False,
        "flip_v": True,
        "nthreads": threads,
    }
    flagged = {"mask": mask.reshape(shape)} if mask.size else {}

    before = peak_bytes()
    imaged = median_seconds(lambda: ducc0.wgridder.vis2dirty(**common, **flagged), runs)
    added = peak_bytes() - before
    print(imaged, median_seconds(lambda: ducc0.wgridder.dirty2vis(**common), runs), added)


if __name__ == "__main__":
    main()
