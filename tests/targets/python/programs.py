"""Python programs with known answers. `programs.py CASE [ARGUMENT]` runs until SIGTERM."""

import ctypes
import multiprocessing
import os
import signal
import statistics
import sys
import threading
import time

PERIOD = 0.02


def ready():
    print("ready", flush=True)


def period_start(period=PERIOD):
    now = time.monotonic()
    return now - now % period


def spin_until(end):
    while time.monotonic() < end:
        sum = 0
        for number in range(50):
            sum += number


class Solver:
    def __init__(self, start):
        spin_until(start + 0.5 * PERIOD)  # A half, in a method.


def steps(start):
    spin_until(start + 0.8 * PERIOD)  # Three tenths, in a generator.
    yield


def größe_数(start):
    spin_until(start + PERIOD)  # A fifth, under a name that is not ASCII.


def shares():
    ready()
    while True:
        start = period_start()
        Solver(start)  # Calls the method.
        list(steps(start))  # Calls the generator.
        größe_数(start)


def makes_a_call(null):
    os.write(null, b"x")


def computes():
    total = 0
    for number in range(60):
        total += number


def repeat(work, functions, timer, seconds=0.5):
    """With own_timer.c, it prints at its end the functions' own shares, and its ticks."""
    truth = []
    if timer:
        timer = ctypes.PyDLL(timer)
        timer.StartTimer()
        end = time.monotonic() + float(seconds)
        while time.monotonic() < end:
            work()
        ticks = timer.StopTimer()
        codes = [ctypes.py_object(function.__code__) for function in functions]
        truth = [timer.TicksIn(code) / ticks for code in codes] + [ticks]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(print(*truth)))
    ready()
    while True:
        work()


def quick_calls(timer=None, seconds=0.5):
    null = os.open(os.devnull, os.O_WRONLY)

    def rounds():
        for _ in range(5000):
            makes_a_call(null)
            computes()

    repeat(rounds, [makes_a_call, computes], timer, seconds)


def sleeps_briefly():
    time.sleep(0.00006)


def sleeps_long():
    time.sleep(0.0004)


def two_sleeps():
    """Both have the same native frames. It prints at its end the share of the first."""
    ctypes.CDLL(None).prctl(29, 1, 0, 0, 0)  # PR_SET_TIMERSLACK
    brief, start = 0, time.monotonic()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(print(brief / (time.monotonic() - start))))
    ready()
    while True:
        before = time.monotonic()
        sleeps_briefly()
        brief += time.monotonic() - before
        spins_until(time.monotonic() + 0.00005)
        sleeps_long()


def second_place():
    """A long call, from a line that comes to it only after the stops have seen the first."""
    ready()
    end = time.monotonic() + 0.3
    while True:
        start = period_start()
        spins_until(start + 0.95 * PERIOD)
        if start > end:
            spins_until(start + PERIOD)  # The second place.


def spins_until(end):
    while time.monotonic() < end:
        pass


def squares():
    for number in range(1000):
        yield number * number  # Yields at once.


def consumes():
    for square in squares():
        square += 1


def generates(timer):
    repeat(consumes, [squares], timer)


def rounds_decimals(timer):
    from _pydecimal import Decimal

    def rounds():
        for _ in range(100):
            (Decimal("1.2345") * Decimal(3) + Decimal("0.1")).quantize(Decimal("0.01"))

    repeat(rounds, [Decimal.__new__], timer)


def left_inner():
    return 1


def right_inner():
    return 2


def left():
    return left_inner()  # Calls the left leaf.


def right():
    return right_inner()  # Calls the right leaf.


def alternates():
    ready()
    while True:
        left()  # Goes left.
        right()  # Goes right.


def called_back():
    ready()  # Then it sleeps.
    time.sleep(1000)  # The innermost line.


def callbacks(library):
    def through_c(_):
        ctypes.CDLL(library).CallBack(ctypes.CFUNCTYPE(None)(called_back))  # Calls C.

    sorted([0], key=through_c)  # Calls the builtin.


def in_the_standard_library():
    numbers = list(range(2000))
    ready()
    while True:
        statistics.pvariance(numbers)  # Calls the standard library.


def contend(go):
    while not go:  # Or the main thread could wait long for the GIL on its way to the lock.
        time.sleep(0.001)
    while True:
        pass


def gil():
    go = []
    for _ in range(3):
        threading.Thread(target=contend, args=(go,), daemon=True).start()
    ready()
    go.append(True)
    threading.Event().wait()  # Waits for a lock.


def deep(depth=5000):
    if depth > 0:
        return deep(depth - 1)
    ready()
    time.sleep(1000)


def changing_code():
    ready()
    while True:
        for name, lines in ("first", 3), ("second", 7):
            source = "\n" * (lines - 1) + "for _ in range(5000): pass"
            exec(compile(source, name, "exec"))


def numpy_work():
    import numpy

    matrix = numpy.random.default_rng(1).random((300, 300))
    ready()
    while True:
        matrix @ matrix  # The product.
        numpy.sort(numpy.tile(matrix, 2), axis=None)  # The sort.
        sum(number * number for number in range(100_000))  # The plain Python.


def work(_):
    period = 0.25  # Long beside the time that it can take to get a core.
    parent = os.getppid()
    while os.getppid() == parent:
        spin_until(period_start(period) + 0.25 * period)  # A quarter of a worker's time.
        time.sleep(max(period_start(period) + period - time.monotonic(), 0))


def pool(method):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with multiprocessing.get_context(method).Pool(2) as workers:
        pending = workers.map_async(work, range(2), 1)
        time.sleep(0.5)
        ready()
        pending.get()  # Waits for the workers.


def fake_cuda(driver):
    cuda = ctypes.CDLL(driver)
    cuda.cuInit(True)
    millisecond = 1_000_000
    ready()
    while True:
        time.sleep(0.01)  # Loads the data.
        cuda.cuLaunchKernelEx(b"_Z5relaxPfi", ctypes.c_long(9 * millisecond))  # Launcher A.
        cuda.cuLaunchKernelEx(b"_Z5relaxPfi", ctypes.c_long(millisecond))  # Launcher B.
        cuda.cuCtxSynchronize_v2()  # Waits for both.


if __name__ == "__main__":
    sys.setrecursionlimit(10_000)
    globals()[sys.argv[1]](*sys.argv[2:])  # The outermost line.
