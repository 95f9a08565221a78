"""Measures what stackpoll costs jobs on a GPU. See docs/benchmarks.md.

    gpu_cost.py BUILD_DIRECTORY [JOB...]

Each job logs its pace, so every figure is a ratio within one process. That runs alone, with
`--gpu device`, alone, with default options, alone, and with `--gpu lines`. The pace of a job that
is bound by the host wanders, so the first two are repeated in short turns.
"""

import bisect
import contextlib
import os
import signal
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time

TARGETS = os.path.abspath(f"{__file__}/../../targets/cuda")
NATIVE = ["millisecond", "graph", "tiny-kernels"]
FRAMEWORKS = ["torch", "torch-small", "torch-graph", "triton"]
JOBS = ["llama_training", "llama_decoding", "jax"]
# The model of the agent's cost was fitted without these.
JOBS += ["bert_training", "resnet_training", "gpt2_decoding", "small_model", "jax_training"]
SECONDS = 2
TURN_SECONDS = 0.6
FEWEST_TURNS, MOST_TURNS = 3, 16
ENOUGH = 0.4  # The standard error, in points, at which the turns end.
HEADINGS = [
    "Job",
    "Kernels a second",
    "`device`",
    "Stall",
    "Default",
    "Gave",
    "Stall",
    "Afterwards",
    "`lines`",
]


class Failure(Exception):
    pass


class Pace:
    """A job's log of time and work done."""

    def __init__(self, path):
        with open(path) as log:
            rows = [line.split() for line in log if line.endswith("\n")]
        self.times = [int(row[0]) / 1e9 for row in rows]
        self.work = [int(row[1]) for row in rows]

    def indices(self, window):
        first, end = (bisect.bisect(self.times, moment) for moment in window)
        return first, end - 1

    def rate(self, *windows):
        spans = [span for span in map(self.indices, windows) if span[0] < span[1]]
        work = sum(self.work[last] - self.work[first] for first, last in spans)
        return work / sum(self.times[last] - self.times[first] for first, last in spans)

    def stall(self, window):
        """By how much the longest step was longer than a usual one."""
        first, last = self.indices(window)
        gaps = [self.times[i] - self.times[i - 1] for i in range(max(first, 1), last + 1)]
        return max(gaps) - statistics.median(gaps)


class Recording:
    def __init__(self, build, pid, path, *options):
        began = time.time()
        command = [f"{build}/bin/stackpoll", str(pid), "-q", "-o", path, *options]
        outcome = subprocess.run(command, capture_output=True, text=True)
        if outcome.returncode != 0:
            raise Failure(f"{' '.join(command)}: {outcome.stderr}")
        self.whole = (began, time.time() + 0.3)
        with contextlib.closing(sqlite3.connect(path)) as profile:
            times = profile.execute("SELECT (started_unix_ns + time_ns) / 1e9 FROM instants, run")
            self.sampled = stretches([row[0] for row in times])
            (self.level,) = profile.execute("SELECT level FROM gpus").fetchone()
            counted = "SELECT avg(launches_per_s) FROM devices WHERE source = 'counters'"
            (self.launches,) = profile.execute(counted).fetchone()


def stretches(times):
    """Sampling pauses while the agent starts and switches, which counts as a stall."""
    found = [[times[0], times[0]]]
    for moment in times:
        if moment > found[-1][1] + 0.05:
            found.append([moment, moment])
        found[-1][1] = moment
    return found


def start(build, job, log):
    command = [f"{build}/tests/cuda_cases"]
    if job not in NATIVE:
        command = [sys.executable, f"{TARGETS}/{'frameworks' if job in FRAMEWORKS else 'jobs'}.py"]
    return subprocess.Popen([*command, job, log], stdout=subprocess.PIPE, text=True)


def pause(seconds=SECONDS):
    began = time.time()
    time.sleep(seconds)
    return began, time.time()


def measure(build, job, process, folder):
    def record(name, *options):
        return Recording(build, process.pid, f"{folder}/{job}-{name}.db", *options)

    def slowdown(windows, alone):
        pace = Pace(f"{folder}/{job}.pace")
        return 100 * (pace.rate(*alone) / pace.rate(*windows) - 1)

    def error(turns):
        return statistics.stdev(turns) / len(turns) ** 0.5

    process.send_signal(signal.SIGCONT)
    time.sleep(1)
    turns, outside, pauses = [], [], [pause(TURN_SECONDS)]
    while len(turns) < FEWEST_TURNS or (len(turns) < MOST_TURNS and error(turns) > ENOUGH):
        outside.append(record("device", "--gpu", "device", "-d", f"{TURN_SECONDS}s"))
        pauses.append(pause(TURN_SECONDS))
        turns.append(slowdown(outside[-1].sampled, pauses[-2:]))
    default = record("default")
    time.sleep(0.3)
    after = pause()
    lines = record("lines", "--gpu", "lines", "-d", f"{SECONDS}s")
    process.terminate()
    if process.wait(30) != 0:
        raise Failure("it did not end well")
    pace = Pace(f"{folder}/{job}.pace")
    # Without the agent, the default is the measurement that the turns have made better.
    loaded = default.level != "device"
    return [
        job,
        f"{outside[-1].launches or 0:,.0f}",
        f"{statistics.mean(turns):.1f}% ± {error(turns):.1f}",
        f"{max(pace.stall(turn.whole) for turn in outside):.2f} s",
        f"{slowdown(default.sampled, pauses):.1f}%" if loaded else "The same",
        f"`{default.level}`",
        f"{pace.stall(default.whole):.2f} s",
        f"{slowdown([after], pauses):.1f}%" if loaded else "",
        f"{slowdown(lines.sampled, pauses):.1f}%",
    ]


def main():
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    build = os.path.abspath(sys.argv[1])
    failed = False
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as processes:
        folder = os.environ.get("STACKPOLL_KEEP_JOBS", scratch)
        # They take long to start, so they start together, and wait for their turns.
        jobs = sys.argv[2:] or NATIVE + FRAMEWORKS + JOBS
        started = {job: start(build, job, f"{folder}/{job}.pace") for job in jobs}
        for process in started.values():
            processes.callback(process.kill)
            process.stdout.readline()
            process.send_signal(signal.SIGSTOP)
        print("|", " | ".join(HEADINGS), "|\n" + "|---" * len(HEADINGS) + "|")
        for job, process in started.items():
            try:
                print("|", " | ".join(measure(build, job, process, folder)), "|", flush=True)
            except Failure as failure:
                print(f"{job}, whose exit status is {process.poll()}: {failure}", file=sys.stderr)
                process.kill()
                failed = True
    sys.exit(failed)


if __name__ == "__main__":
    main()
