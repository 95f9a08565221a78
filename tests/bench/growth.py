"""How stackpoll's own time and memory grow."""

import glob
import os
import time

from figures import show, show_ratio
from running import Workload, cpython, native, need, run, stackpoll, started


def own_megabytes(pid):
    """Of stackpoll and its helpers, less mapped files. sp-capture's memory is stackpoll's."""
    with open(f"/proc/{pid}/status") as file:
        status = dict(line.split(":\t", 1) for line in file)
    if status["Name"].strip() == "sp-capture":
        return 0
    total = int(status["RssAnon"].split()[0]) / 1024
    for path in glob.glob(f"/proc/{pid}/task/*/children"):
        with open(path) as children:
            total += sum(own_megabytes(child) for child in children.read().split())
    return total


def memory(options):
    """stackpoll's memory beyond mapped files, on CPython with DWARF at the default rate"""
    with cpython() as work, started(stackpoll(work.pid, "-d", "24h")) as profiler:
        for tenth in range(1, 11):
            time.sleep(6 * options.minutes)
            if tenth in (1, 2, 5, 10):
                label = f"after {options.minutes * tenth / 10:g} minutes"
                show(label, [own_megabytes(profiler.pid)], " MB", 1)


def tenfold(label, measure, small, rounds):
    """`measure` gives the usage of each step for a size."""
    results = [(measure(small), measure(10 * small)) for _ in range(rounds)]
    for step in results[0][0]:
        for field, unit in ("cpu_seconds", " s"), ("megabytes", " MB"):
            few, many = ([getattr(r[i][step], field) for r in results] for i in (0, 1))
            what = "CPU time" if unit == " s" else "peak memory"
            show(f"{10 * small} {label}: {what} to {step}", many, unit)
            show_ratio(f"  against {small}", many, few, digits=1)


def record_and_report(command):
    return {"record": run(command), "report": run([need("stackpoll"), "report", "profile.db"])}


def samples(_):
    """Ten times the samples, of CPython's native frames at 10,000 Hz"""
    with cpython() as work:
        command = stackpoll(work.pid, "-r", 10_000, "--no-python", "-n")
        tenfold("samples", lambda n: record_and_report([*command, str(n)]), 100_000, 1)


def threads(options):
    """Ten times the idle threads, in 400 samples"""

    def measure(count):
        with native("busy", count) as work:
            return record_and_report(stackpoll(work.pid, "-n", 400, "-r", 100))

    tenfold("threads", measure, 100, options.few_rounds)


def gpu(options):
    """Ten times the GPU records, in 400 samples, from the doubles of the driver and CUPTI"""
    doubles = f"{options.build}/tests/fake_cuda"
    settings = [f"STACKPOLL_CUPTI={doubles}/libcupti.so.13", f"LD_LIBRARY_PATH={doubles}"]
    if not os.path.exists(f"{doubles}/libcupti.so.13"):
        need("nvcc")

    def measure(launches):
        with Workload([need("fake_cuda_program"), "tiny-kernels"]) as work:
            command = stackpoll(work.pid, "--gpu", "lines", "-n", 400, "-d", launches / 50_000)
            return record_and_report(["env", *settings, *command])

    tenfold("launches", measure, 100_000, 3)
