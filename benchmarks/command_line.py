"""How soon the command line answers, beside the time that Numba and SciPy take to import.

python benchmarks/command_line.py
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 7


def seconds(arguments: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        table = str(Path(folder) / "machine.csv")
        seconds(["-m", "mdpkit", "convert", "machine-replacement", table])
        jobs = {
            "import numba, scipy.sparse": ["-c", "import numba, scipy.sparse"],
            "mdpkit --help": ["-m", "mdpkit", "--help"],
            "mdpkit solve forest": ["-m", "mdpkit", "solve", "forest"],
            "mdpkit solve machine.csv": ["-m", "mdpkit", "solve", table, "--discount", "0.95"],
        }
        rounds = [[seconds(arguments) for arguments in jobs.values()] for _ in range(ROUNDS)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for name, median in zip(jobs, medians, strict=True):
        print(f"{name:28} {median:6.3f} s  {median / medians[0]:5.2f}x")


if __name__ == "__main__":
    main()
