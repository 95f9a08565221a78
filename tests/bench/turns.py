"""Times two LAMMPS jobs that take turns on the same cores. Needs root, and the perf engine.

A shared machine's speed drifts by several percent from one run to the next, and much less from one
turn to the next. docs/benchmarks.md says what this method leaves out.
"""

import contextlib
import ctypes
import os
import random
import select
import signal
import subprocess
import time

# Turns end just after a nap does, so that the instants of a turn are served within it.
TURN_SECONDS = 0.5
AFTER_NAP_SECONDS = 0.01
LOOP_BEGINS = b"Per MPI rank memory"
LOOP_ENDS = b"Loop time of"

PTRACE_DETACH = 17
PTRACE_SEIZE = 0x4206
PTRACE_INTERRUPT = 0x4207
LIBC = ctypes.CDLL(None, use_errno=True)


def ptrace(request, tid):
    if LIBC.ptrace(request, tid, None, None) != 0:
        raise OSError(ctypes.get_errno(), f"ptrace request {request:#x} for thread {tid}")


def descendants(pid):
    for thread in os.listdir(f"/proc/{pid}/task"):
        with open(f"/proc/{pid}/task/{thread}/children") as children:
            for child in map(int, children.read().split()):
                yield child
                yield from descendants(child)


def is_rank(pid):
    with open(f"/proc/{pid}/comm") as name:
        return name.read() == "lmp\n"


def is_traced(pid):
    with open(f"/proc/{pid}/status") as status:
        return "TracerPid:\t0\n" not in status.read()


def send(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


class Job:
    def __init__(self, command, env):
        self.launcher = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, bufsize=0)
        self.output = b""
        self.seconds = 0.0
        self.ranks, self.profilers = [], []

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self.launcher.poll() is None:
            send([*descendants(self.launcher.pid), self.launcher.pid], signal.SIGKILL)

    def await_loop(self):
        self.read_until(LOOP_BEGINS)
        family = list(descendants(self.launcher.pid))
        self.ranks = [pid for pid in family if is_rank(pid)]
        self.profilers = [pid for pid in family if pid not in self.ranks]
        self.stand_back()

    def read_until(self, words, deadline=None):
        while words not in self.output:
            timeout = deadline and max(deadline - time.monotonic(), 0)
            if not select.select([self.launcher.stdout], [], [], timeout)[0]:
                return False
            more = self.launcher.stdout.read(65536)
            if not more:
                raise RuntimeError(f"LAMMPS ended early: {self.output.decode()}")
            self.output += more
        return True

    def stand_back(self):
        """Holds only the ranks' main threads. A signal would wake the others, and so end a nap."""
        send(self.profilers, signal.SIGSTOP)
        while any(map(is_traced, self.ranks)):
            send(self.profilers, signal.SIGCONT)
            time.sleep(0.001)
            send(self.profilers, signal.SIGSTOP)
        for pid in self.ranks:
            ptrace(PTRACE_SEIZE, pid)
            ptrace(PTRACE_INTERRUPT, pid)
        for pid in self.ranks:
            os.waitpid(pid, 0)

    def take_turn(self):
        """Returns whether the loop is over."""
        began = time.monotonic()
        for pid in self.ranks:
            ptrace(PTRACE_DETACH, pid)
        send(self.profilers, signal.SIGCONT)
        end = (began // TURN_SECONDS + 1) * TURN_SECONDS + AFTER_NAP_SECONDS
        over = self.read_until(LOOP_ENDS, end)
        self.seconds += time.monotonic() - began
        if over:
            self.finish()
        else:
            self.stand_back()
        return over

    def finish(self):
        self.output += self.launcher.communicate()[0]
        if self.launcher.returncode != 0:
            raise RuntimeError(f"LAMMPS failed: {self.output.decode()}")


def loop_seconds(plain_command, other_command, env):
    """Returns the time that each job had the cores for during its loop."""
    os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(1))
    with contextlib.ExitStack() as cleanup:
        jobs = []
        for command in plain_command, other_command:
            jobs.append(cleanup.enter_context(Job(command, env)))
            jobs[-1].await_loop()
        unfinished = random.sample(jobs, 2)
        while unfinished:
            unfinished = [job for job in unfinished if not job.take_turn()]
    os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    return [job.seconds for job in jobs]
