"""Starts the programs that are measured, and the profilers that are compared."""

import collections
import contextlib
import mmap
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time

HERE = os.path.dirname(os.path.abspath(__file__))
Usage = collections.namedtuple("Usage", "seconds cpu_seconds megabytes")
Pace = collections.namedtuple("Pace", "work gaps gap_ns")  # Each for a second.


class Missing(Exception):
    """A program that a row needs is not installed, or does not work."""


class PeerCrashed(Exception):
    """py-spy does now and then."""


def despite_crashes(measure, *arguments):
    """Measures again, and says so, when another profiler has crashed."""
    for _ in range(5):
        try:
            return measure(*arguments)
        except PeerCrashed as peer:
            print(f"  {peer} crashed, and is started again", flush=True)
    raise Missing("another profiler keeps crashing")


def need(program):
    path = shutil.which(program)
    if path is None:
        raise Missing(f"{program} is not installed")
    return path


class Workload:
    """A process that counts its work in a file, for the length of a `with`."""

    def __init__(self, command, *more):
        with open("counter", "w+b") as file:
            file.truncate(8 * len(Pace._fields))
            self.counter = memoryview(mmap.mmap(file.fileno(), 0)).cast("Q")
        self.process = subprocess.Popen([*command, "counter", *more], stdout=subprocess.PIPE)
        self.pid = str(self.process.pid)
        if not self.process.stdout.readline():
            sys.exit(f"{command} did not start")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate()

    def pace(self, seconds):
        began, before = time.monotonic(), list(self.counter)
        time.sleep(seconds)
        after, seconds = list(self.counter), time.monotonic() - began
        return Pace(*((new - old) / seconds for new, old in zip(after, before)))


def native(case, idle_threads=0):
    return Workload([need("bench_workloads"), case], str(idle_threads))


def cpython():
    """Debian's debug build has its DWARF in the program itself."""
    return Workload([need("python3-dbg"), f"{HERE}/workload.py"])


def stackpoll(pid, *options):
    return [need("stackpoll"), "record", "-q", "-o", "profile.db", "-p", pid, *map(str, options)]


def perf_record(pid, rate):
    options = ["-q", "-N", "-e", "cpu-clock", "--call-graph", "dwarf", "-F", str(rate)]
    return [need("perf"), "record", *options, "-o", "perf.data", "-p", pid]


def py_spy(pid, rate):
    options = ["--native", "-f", "raw", "-r", str(rate)]
    return [need("py-spy"), "record", *options, "-o", "py-spy.txt", "-p", pid]


def eu_stack_loop(pid):
    """As fast as it goes, which is far below the others' rates."""
    loop = 'trap "stop=1" INT; until [ "$stop" ]; do "$0" -p "$1" || exit; done'
    return ["sh", "-c", loop, need("eu-stack"), pid]


@contextlib.contextmanager
def started(command):
    """Runs a profiler for the length of a `with`, and fails unless it lasts that long."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            yield process
            ended_early = process.poll() is not None
        finally:
            process.send_signal(signal.SIGINT)
            errors = process.communicate()[1]
    program = os.path.basename(command[0])
    if process.returncode == -signal.SIGSEGV and program != "stackpoll":
        raise PeerCrashed(program)
    if ended_early or process.returncode not in (0, -signal.SIGINT):
        sys.exit(f"{command} ended with {process.returncode}: {errors.decode()}")


def run(command, stdin=None):
    """Peak memory is that of the largest process. Our own child would inherit our peak."""
    timed = [need("time"), "-f", "%M", "-o", "kilobytes", *command]
    began = time.monotonic()
    with open("errors", "w+") as errors:
        process = subprocess.Popen(timed, stdin=stdin, stdout=subprocess.DEVNULL, stderr=errors)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode != 0:
            errors.seek(0)
            sys.exit(f"{command} failed: {errors.read()}")
    seconds = time.monotonic() - began
    with open("kilobytes") as peak:
        return Usage(seconds, usage.ru_utime + usage.ru_stime, int(peak.read()) / 1024)


def query(sql):
    with contextlib.closing(sqlite3.connect("profile.db")) as profile:
        return profile.execute(sql).fetchone()
