"""Clocks, and real tiles to time on."""

import statistics
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np

import styleaugmix as sam


def seconds_each(calls, rounds=5, budget=0.1):
    """The median time of each call. They take turns, so that a busy moment hits them all alike."""
    import torch

    times = {name: [] for name in calls}
    for turn in range(rounds + 1):
        for name, call in calls.items():
            began, count = time.perf_counter(), 0
            while not count or time.perf_counter() - began < budget:
                call()
                count += 1
                if torch.cuda.is_initialized():
                    torch.cuda.synchronize()
            if turn:  # the first warms up
                times[name].append((time.perf_counter() - began) / count)
    return {name: statistics.median(values) for name, values in times.items()}


def seconds(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def in_fresh_process(program, *arguments, at_once=False):
    """Run Python source. Gives what it printed, its seconds and its peak memory in GB (Linux only).

    With `at_once`, the time leaves out the interpreter's shutdown.
    """
    peak = "\nprint(next(line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line), flush=True)"
    peak += "; import os; os._exit(0)" if at_once else ""
    began = time.perf_counter()
    *printed, kilobytes = subprocess.check_output(
        [sys.executable, "-c", program + peak, *map(str, arguments)], text=True
    ).split()
    return printed, time.perf_counter() - began, int(kilobytes) * 1024 / 1e9


@contextmanager
def one_core():
    import cv2
    import torch
    from threadpoolctl import threadpool_limits

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        yield
    torch.set_num_threads(threads)


def real_tiles(data, count, height, width):
    """Mosaics of PatchCamelyon patches, as uint8 NHWC."""
    table = sam.read_table(data / "pcam" / "radboud-train.parquet")
    rows, columns, order = -(-height // 96), -(-width // 96), iter(range(len(table)))

    def mosaic():
        return np.vstack([np.hstack([table.image(next(order)) for _ in range(columns)]) for _ in range(rows)])

    return np.stack([mosaic()[:height, :width] for _ in range(count)])
