"""How every benchmark times a job, and reports it."""

import multiprocessing
import re
import signal
import time
from pathlib import Path

DATA = Path(__file__).parents[2] / "shared" / "data"


def fastest(job, prepare=lambda: None, patience=2.0):
    """The best time of two to five runs, and the result."""
    times = []
    while len(times) < 2 or (len(times) < 5 and sum(times) < patience):
        prepare()
        began = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - began)
    return min(times), result


def apart(job):
    """The result of `job` in a process of its own, or None if that dies, as it does when its alarm goes off."""
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    process = context.Process(target=lambda: writer.send(job()))
    process.start()
    writer.close()
    try:
        return reader.recv()
    except EOFError:
        return None
    finally:
        process.join()


def within(seconds):
    """For `prepare`: end the process if the run that follows takes longer."""
    return lambda: signal.setitimer(signal.ITIMER_REAL, seconds)


def resident(field="VmRSS"):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def measured(job):
    """The time of one run, the bytes that it adds at its peak, and the result. Linux only."""
    before = resident()
    Path("/proc/self/clear_refs").write_text("5")
    began = time.perf_counter()
    result = job()
    return time.perf_counter() - began, resident("VmHWM") - before, result


def report(name, peer, theirs, ours, more=""):
    print(f"{name:44.60} {peer:24}{theirs:9.4f} s   mdpkit{ours:9.4f} s {theirs / ours:6.1f}x  {more}", flush=True)
    return theirs / ours
