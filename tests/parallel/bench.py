"""Measures what sampling costs LAMMPS, and how long 1000 ranks take to merge. See docs/jobs.md.

    bench.py BUILD_DIRECTORY [ROUNDS]
"""

import contextlib
import os
import re
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time

HERE = os.path.dirname(os.path.abspath(__file__))
MPIRUN = ["mpirun.openmpi", "--mca", "btl", "self,vader", "--mca", "pml", "ob1"]
LAMMPS = ["lmp", "-log", "none", "-in", f"{HERE}/melt.lammps"]
FILES = 1000
# Ranks, time steps and sampling rate.
SETTINGS = [(1, 400, 200), (2, 800, 200), (2, 4000, 200), (2, 4000, 25)]


def loop_seconds(wrapper, ranks=2, steps=800):
    allow_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    command = [*MPIRUN, "-n", str(ranks), *wrapper, *LAMMPS, "-var", "steps", str(steps)]
    log = subprocess.check_output(command, text=True, env={**os.environ, **allow_root})
    return float(re.search(r"Loop time of (\S+)", log)[1])


def slowdown(stackpoll, rounds, ranks, steps, rate):
    record = [stackpoll, "record", "-q", "-r", str(rate), "-o", "run/%r.db", "--"]
    alone = [loop_seconds([], ranks, steps)]
    percents = []
    for _ in range(rounds):
        sampled = loop_seconds(record, ranks, steps)
        alone.append(loop_seconds([], ranks, steps))
        percents.append(100 * (sampled / statistics.mean(alone[-2:]) - 1))
    error = statistics.stdev(percents) / rounds**0.5
    print(
        f"LAMMPS on {ranks} of {os.cpu_count()} cores at {rate} Hz, "
        f"{statistics.median(alone):.1f} s alone: {statistics.mean(percents):+.1f}% "
        f"± {error:.1f} (standard error), median {statistics.median(percents):+.1f}%"
    )


def merge(stackpoll):
    """The ranks are copies of two real ones."""
    loop_seconds([stackpoll, "record", "-q", "-n", "1000", "-r", "400", "-o", "two/%r.db", "--"])
    os.mkdir("many")
    for rank in range(FILES):
        path = shutil.copy(f"two/{rank % 2}.db", f"many/{rank}.db")
        with contextlib.closing(sqlite3.connect(path)) as profile, profile:
            profile.execute("PRAGMA synchronous = OFF")
            profile.execute("UPDATE processes SET pid = ?1, rank = ?1, ranks = ?2", (rank, FILES))
    began = time.monotonic()
    with subprocess.Popen([stackpoll, "report", "many"], stdout=subprocess.PIPE) as report:
        headline = report.stdout.read().decode().splitlines()[0]
        usage = os.wait4(report.pid, 0)[2]
    print(f"{headline} {time.monotonic() - began:.1f} s, {usage.ru_maxrss / 1024:.0f} MB")


def main():
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    stackpoll = os.path.abspath(f"{sys.argv[1]}/bin/stackpoll")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        merge(stackpoll)
        for ranks, steps, rate in SETTINGS:
            slowdown(stackpoll, int(sys.argv[2]) if len(sys.argv) > 2 else 20, ranks, steps, rate)


if __name__ == "__main__":
    main()
