"""The acceptance suite's error rates, and the time of a default run.

python -m benchmarks.check [--seeds 200] [--engines NAME...]    Each run takes about a second.
"""

import argparse
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import rankproof as rp
from tests.checks.path_mutants import MUTANTS
from tests.checks.sound import SOUND

EXAMPLE = Path(__file__).parents[1] / "examples/search.py"


def default_run_seconds():
    started = time.perf_counter()
    command = [sys.executable, "-m", "rankproof", "check", f"{EXAMPLE}:search"]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - started


def passes(job):
    name, seed = job
    return rp.check(SOUND[name], seed=seed, expected_failures={}, rehearse=False).verdict == "pass"


def is_caught(name):
    mutant = MUTANTS[name]
    witness = rp.check(mutant.make(), only=mutant.check, rehearse=False)[mutant.check].witness
    return witness is not None and witness.fault in mutant.faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--engines", nargs="*", choices=SOUND, default=list(SOUND)[:5])
    arguments = parser.parse_args()
    names, seeds = arguments.engines, range(arguments.seeds)
    jobs = [(name, seed) for seed in seeds for name in names]

    seconds = statistics.median(default_run_seconds() for _ in range(3))
    with ProcessPoolExecutor() as pool:
        caught = dict(zip(MUTANTS, pool.map(is_caught, MUTANTS), strict=True))
        passed = dict(zip(jobs, pool.map(passes, jobs), strict=True))

    print("| Measure | Result |\n|---|---|")
    print(f"| `rankproof check examples/search.py:search`, median of 3 | {seconds:.2f} s |")
    print(
        f"| Faulty engines failed for the right reason | {sum(caught.values())} of {len(caught)} |"
    )
    runs = f"Runs passed by {len(names)} sound engines, over {len(seeds)} seeds"
    print(f"| {runs} | {sum(passed.values())} of {len(passed)} |")
    if wrong := [job for job, is_right in (caught | passed).items() if not is_right]:
        sys.exit(f"Wrong verdicts: {wrong}")


if __name__ == "__main__":
    main()
