"""Programs that one line holds back. Most have a decoy: work that nothing waits for."""

import gc
import hashlib
import multiprocessing
import queue
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

DATA = bytes(2_000_000)


def decoy():
    while True:
        hashlib.sha512(DATA).digest()
        time.sleep(0.002)


def begin_with_decoy():
    threading.Thread(target=decoy, daemon=True).start()
    print("ready", flush=True)


def bill(_):
    time.sleep(0.1)  # Bills.


def futures():
    begin_with_decoy()
    with ThreadPoolExecutor(3) as pool:
        while True:
            list(pool.map(bill, range(6)))  # Awaits futures.


def thumbnail(_):
    time.sleep(0.03)


def two_pools():
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(3) as second:
        print("ready", flush=True)
        while True:
            first.map(thumbnail, range(4))
            list(second.map(bill, range(7)))  # Awaits the second pool.


def processes():
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        pool.submit(bill, 0).result()
        begin_with_decoy()
        for _ in range(100):
            pool.submit(bill, 0).result()  # Awaits a process.


def slow_tool():
    time.sleep(5)  # Is the tool.


def tool():
    child = subprocess.Popen([sys.executable, __file__, "slow_tool"])
    time.sleep(0.3)
    begin_with_decoy()
    child.wait()  # Awaits the tool.


def produce(items):
    while True:
        time.sleep(0.02)  # Produces.
        items.put(1)


def consumer():
    items = queue.Queue()
    threading.Thread(target=produce, args=(items,), daemon=True).start()
    print("ready", flush=True)
    while True:
        items.get()  # Consumes.


def hog():
    while True:
        sum(range(100_000))  # Keeps the GIL.


def gil():
    threading.Thread(target=hog, daemon=True).start()
    print("ready", flush=True)
    while True:
        time.sleep(0.0001)  # Wants the GIL back.


def garbage():
    kept = [[i] for i in range(200_000)]
    print("ready", flush=True)
    while kept:
        gc.collect()  # Collects.
        end = time.monotonic() + 0.001
        while time.monotonic() < end:
            pass


def enrich():
    return sum(i * i for i in range(300_000))  # Enriches.


def main():
    enrich()
    time.sleep(0.002)


def call_of_everything():
    print("ready", flush=True)
    while True:
        main()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
