"""How every benchmark times a job, and prints it as a row of a Markdown table."""

import argparse
import ctypes
import gc
import multiprocessing
import os
import re
import signal
import sys
import tempfile
import time
import traceback
from contextlib import chdir
from pathlib import Path

DATA = Path(__file__).parents[2] / "shared" / "data"
_headings = []


def fastest(job, prepare=lambda: None, patience=2.0):
    """The best time of two to five runs, and the result."""
    times = []
    while len(times) < 2 or (len(times) < 5 and len(times) * min(times) < patience):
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
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # memory that is free but still resident would be used again, unseen
    if "pyarrow" in sys.modules:
        sys.modules["pyarrow"].default_memory_pool().release_unused()
    before = resident()
    Path("/proc/self/clear_refs").write_text("5")
    began = time.perf_counter()
    result = job()
    return time.perf_counter() - began, resident("VmHWM") - before, result


def duration(seconds):
    unit, size = next((pair for pair in [("s", 1), ("ms", 1e-3), ("µs", 1e-6)] if seconds >= pair[1]), ("ns", 1e-9))
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def megabytes(size):
    return f"{size / 1e6:,.0f} MB"


def row(cells):
    """Print a row, under its headings if those are new."""
    if _headings != list(cells):
        print("\n" * bool(_headings) + f"| {' | '.join(cells)} |\n" + "|---" * len(cells) + "|")
        _headings[:] = cells
    print("|", " | ".join(str(cell).replace("|", r"\|") for cell in cells.values()), "|", flush=True)


def report(name, peer, theirs, ours, more=""):
    """A row of a race. The speed-up is below 1 where mdpkit loses."""
    times = {"its time": duration(theirs), "mdpkit": duration(ours), "speed-up": f"{theirs / ours:.2f}x"}
    row({"job": name, "fastest peer": peer, **times, "notes": more})
    return theirs / ours


def growth(name, make, states, check=lambda result: None):
    """A row for the job `make(n)` at 100 states, at a tenth of `states`, and at `states`. Returns the last time."""
    job = make(states)
    runs = [measured(job)[:2] for _ in range(2)]  # first, so that the smaller jobs find their kernels compiled
    tenth, result = fastest(make(states // 10), patience=0.5)
    check(result)
    small = fastest(make(100), patience=0.1)[0]
    runs.append(measured(job)[:2])
    large, peak = map(min, zip(*runs, strict=True))
    cells = {"job": name, "100 states": duration(small), "large": f"{states:,}", "time": duration(large)}
    row(cells | {"for 10x the size": f"{large / tenth:.1f}x", "peak added": megabytes(peak)})
    return large


def has_data(folder):
    if not (DATA / folder).is_dir():
        print(f"Skipped: the public data set `{folder}` is not in `../shared/data`.")
    return (DATA / folder).is_dir()


def main(*sections):
    """Run the sections that the command line names, each in an empty folder. One that fails does not stop the rest."""
    named, failed = {section.__name__: section for section in sections}, False
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(named))
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the size of every large job")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(named):
        parser.error(f"there is no section {unknown.pop()}. Choose from {', '.join(named)}.")
    os.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))  # for processes started elsewhere
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    for name in options.sections or named:
        try:
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                named[name](options.scale)
        except Exception:
            traceback.print_exc()
            failed = True
    sys.exit(failed)
