"""What a fair race needs: peers on their best kernels, and timing that treats everyone alike."""

import os
import platform
import subprocess
import sys
import time
from pathlib import Path

_AVX2 = {
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_OPT_LEVEL": "avx2",
    "FAISS_SIMD_LEVEL": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt,+f16c",
}


def _cpu_info():
    path = Path("/proc/cpuinfo")
    return path.read_text() if path.exists() else ""


def use_best_kernels(*, avx2=False):
    """Restart with the right environment, since libraries read it as they load.

    The OpenBLAS in the Faiss wheel picks a slow kernel on CPUs that are newer than it is.
    """
    if os.environ.get("RANKPROOF_RACE"):
        return
    environment = {key: value for key, value in os.environ.items() if "OPENBLAS_" not in key}
    if "avx512f" in _cpu_info():
        environment["OPENBLAS_CORETYPE"] = "SkylakeX"
    environment |= {"RANKPROOF_RACE": "1", **(_AVX2 if avx2 else {})}
    os.execve(sys.executable, sys.orig_argv, environment)


def describe_machine():
    from threadpoolctl import threadpool_info

    from rankproof.exact.kernels import cpus
    from rankproof.exact.workers import thread_count

    names = [line.split(": ")[1] for line in _cpu_info().splitlines() if "model name" in line]
    path = cpus.AVAILABLE[cpus.chosen_path()].name
    print(f"{names[0] if names else platform.machine()}, {thread_count()} cores, path {path}")
    for pool in threadpool_info():
        print(*(pool.get(key) for key in ("prefix", "version", "architecture", "num_threads")))


def best_time(work, seconds=0.6, pause=0.2, runs=1):
    """The best time over at least `seconds` and `runs`, and the last result."""
    time.sleep(pause)  # The last contender's idle threads spin for a while.
    times, end = [], time.perf_counter() + seconds
    while len(times) < runs or time.perf_counter() < end:
        result = None  # Free it before the next run.
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def process_time(*arguments):
    """The wall time and the peak resident memory of a whole Python process."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    child = subprocess.Popen([sys.executable, *map(str, arguments)], **quiet)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"Failed: {arguments}")
    return time.perf_counter() - start, f"{usage.ru_maxrss / 1000:,.0f} MB"


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def duration(seconds):
    for unit, size in ("s", 1), ("ms", 1e-3):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"
