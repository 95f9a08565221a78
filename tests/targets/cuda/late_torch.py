"""Uses the GPU through CuPy, and on SIGUSR1 imports torch, runs its profiler, and then polls.

It prints "ready" and "profile has N events", and runs until SIGTERM.
"""

import signal

import cupy

signals = []
for number in (signal.SIGTERM, signal.SIGUSR1):
    signal.signal(number, lambda received, _: signals.append(received))
data = cupy.ones(1 << 26)
float((data * data).sum())
print("ready", flush=True)
while not signals:
    float((data * data).sum())

import torch  # noqa: E402

matrix = torch.ones(8192, 8192, device="cuda")
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
    (matrix @ matrix).sum().item()
events = profiler.profiler.kineto_results.events()
count = sum(event.device_type() == torch.autograd.DeviceType.CUDA for event in events)
print(f"profile has {count} events", flush=True)

done = torch.cuda.Event()
while signal.SIGTERM not in signals:
    matrix @ matrix
    done.record()
    while not done.query():
        pass
