"""Measures what stackpoll and other profilers cost programs on a GPU. See docs/benchmarks.md.

    gpu_cost.py BUILD_DIRECTORY [ROUNDS [PROGRAM...]]

Each program logs its pace. In each round a fresh process runs alone, with `--gpu off`, alone again,
with `--gpu lines`, and alone once more, so that every figure is a ratio within one process.
"""

import bisect
import contextlib
import os
import shutil
import signal
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time

FRAMEWORKS = os.path.abspath(f"{__file__}/../../targets/cuda/frameworks.py")
PROGRAMS = ["millisecond", "graph", "torch", "torch-small", "tiny-kernels"]
SECONDS = 1.5  # Of each measurement.
NCU_KERNELS = 3


class Pace:
    """A program's log of time and work done."""

    def __init__(self, path):
        with open(path) as log:
            rows = [line.split() for line in log if line.endswith("\n")]
        self.times = [int(row[0]) / 1e9 for row in rows]
        self.work = [int(row[1]) for row in rows]

    def indices(self, window):
        first, end = (bisect.bisect(self.times, moment) for moment in window)
        return first, end - 1

    def rate(self, window):
        first, last = self.indices(window)
        return (self.work[last] - self.work[first]) / (self.times[last] - self.times[first])

    def longest_gap(self, window):
        first, last = self.indices(window)
        return max(self.times[i] - self.times[i - 1] for i in range(max(first, 1), last + 1))


class Bench:
    def __init__(self, build, folder):
        self.build = os.path.abspath(build)
        self.log = os.path.join(folder, "pace")
        self.profile = os.path.join(folder, "profile.db")

    def command(self, program, in_python=False):
        if program.startswith("torch"):
            return [sys.executable, FRAMEWORKS, program, self.log]
        if in_python:
            library = f"{self.build}/tests/libcuda_library.so"
            return [sys.executable, FRAMEWORKS, program, self.log, library]
        return [f"{self.build}/tests/cuda_cases", program, self.log]

    @contextlib.contextmanager
    def running(self, command):
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                await_line(process, "ready")
                time.sleep(1)
                yield process
            finally:
                process.terminate()
            if process.wait(30) != 0:
                sys.exit(f"{command} failed")

    def attach(self, pid, level):
        """Returns the time from start to end, and the part of it in which samples were taken."""
        began = time.time()
        command = [f"{self.build}/bin/stackpoll", "record", "-q", "-p", str(pid), "--gpu", level]
        options = ["-d", f"{SECONDS}s", "-o", self.profile]
        outcome = subprocess.run([*command, *options], stderr=subprocess.PIPE, text=True)
        if outcome.returncode != 0:
            sys.exit(outcome.stderr)
        with contextlib.closing(sqlite3.connect(self.profile)) as profile:
            start, length = profile.execute(
                "SELECT started_unix_ns, duration_ns FROM run"
            ).fetchone()
        return (began, time.time()), (start / 1e9, (start + length) / 1e9)

    def stackpoll(self, program):
        with self.running(self.command(program)) as process:
            before = pause()
            _, off = self.attach(process.pid, "off")
            between = pause()
            whole, lines = self.attach(process.pid, "lines")
            time.sleep(0.3)
            after = pause()
        pace = Pace(self.log)
        alone = (pace.rate(before) + pace.rate(between)) / 2
        result = {"alone, per s": alone}
        result["alone again, %"] = slowdown(pace.rate(before), pace.rate(between))
        for name, window in {"--gpu off": off, "--gpu lines": lines, "afterwards": after}.items():
            result[f"{name}, %"] = slowdown(alone, pace.rate(window))
        result["stall at attach, s"] = pace.longest_gap((whole[0], lines[0] + 0.02))
        result["stall in samples, s"] = pace.longest_gap((lines[0] + 0.02, lines[1]))
        result["stall at detach, s"] = pace.longest_gap((lines[1], after[0]))
        return result

    def torch_profiler(self, program):
        with self.running(self.command(program, in_python=True)) as process:
            before = pause()
            process.send_signal(signal.SIGUSR1)
            await_line(process, "profiling")
            time.sleep(0.3)
            during = pause(1)
            process.send_signal(signal.SIGUSR1)
            await_line(process, "profile ")
        pace = Pace(self.log)
        return {"torch.profiler, %": slowdown(pace.rate(before), pace.rate(during))}

    def nsight_compute(self, program):
        """It replays kernels, so its cost is a time for each kernel that it looks at."""
        options = ["--section", "SourceCounters", "--clock-control", "none", "--kill", "yes"]
        options += ["--launch-skip", "100", "--launch-count", str(NCU_KERNELS + 1)]
        with subprocess.Popen(
            ["ncu", *options, *self.command(program)], stdout=subprocess.PIPE, text=True
        ) as ncu:
            ends = [time.time() for line in ncu.stdout if line.startswith("==PROF== Profiling")]
        # The first kernel's time includes the tool's start.
        return {"Nsight Compute, s a kernel": (ends[-1] - ends[0]) / (len(ends) - 1)}


def await_line(process, start):
    if not any(line.startswith(start) for line in process.stdout):
        sys.exit(f"{process.args} ended before it printed '{start}'")


def pause(seconds=SECONDS):
    began = time.time()
    time.sleep(seconds)
    return began, time.time()


def slowdown(alone, profiled):
    return 100 * (alone / profiled - 1)


def show(rounds):
    for name in rounds[0]:
        values = [result[name] for result in rounds]
        spread = f"({min(values):.3g} to {max(values):.3g})" if len(values) > 1 else ""
        print(f"  {name:<28}{statistics.median(values):10.3g} {spread}", flush=True)


def main():
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    rounds = int(sys.argv[2]) if len(sys.argv) > 2 else 5
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(sys.argv[1], folder)
        for program in sys.argv[3:] or PROGRAMS:
            print(program, flush=True)
            show([bench.stackpoll(program) for _ in range(rounds)])
            if os.environ.get("STACKPOLL_NO_PEERS"):
                continue
            show([bench.torch_profiler(program)])
            if shutil.which("ncu"):
                show([bench.nsight_compute(program)])


if __name__ == "__main__":
    main()
