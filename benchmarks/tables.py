"""Time `load` on a large table against `pandas.read_csv`, and time the refusal of archives that unpack too far.

python benchmarks/tables.py [--rows 10000000] [--names] [--shuffled]
"""

import argparse
import gzip
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import mdpkit as mk

REFUSE = """
import resource, sys, time
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
began = time.perf_counter()
import mdpkit as mk
try:
    mk.load(sys.argv[1])
except mk.ModelError as error:
    print(f"{time.perf_counter() - began:.2f} s with imports: {error}")
else:
    sys.exit("it was not refused")
"""


def write_model(path, rows, names, shuffled):
    """Four actions a state and five outcomes an action, with numbers of full precision."""
    random, n = np.random.default_rng(0), rows // 20
    label = np.array([f"s{state}" for state in range(n)], object) if names else np.arange(n)
    columns = {
        "state": label[np.repeat(np.arange(n), 20)],
        "action": np.tile(np.repeat(np.arange(4), 5), n),
        "next_state": label[random.integers(n, size=20 * n)],
        "probability": random.dirichlet(np.ones(5), 4 * n).ravel(),
        "reward": random.normal(size=20 * n),
    }
    table = pa.table(columns)
    table = table.take(random.permutation(20 * n)) if shuffled else table
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))


def seconds(function, path):
    began = time.perf_counter()
    function(path)
    return time.perf_counter() - began


def race(path, repeats):
    times = [(seconds(pd.read_csv, path), seconds(mk.load, path)) for _ in range(repeats)]
    theirs, ours = np.min(times, axis=0)
    size = path.stat().st_size / 1e6
    print(f"{path.name}, {size:.0f} MB: pandas {theirs:.2f} s, mdpkit {ours:.2f} s, ratio {ours / theirs:.2f}")


def bombs(folder):
    header = ["state", "action", "next_state", "probability", "reward"]
    (folder / "zeros.csv.gz").write_bytes(gzip.compress(bytes(1 << 24)) * 256)
    # This one packs no better than a real table, so it is refused only at the outer limit.
    noise = np.random.default_rng(0).bytes(1 << 14)
    (folder / "noisy.csv.gz").write_bytes(gzip.compress(noise + bytes(1 << 20)) * 2048)
    with (
        zipfile.ZipFile(folder / "zeros.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/sharedStrings.xml", "w") as member,
    ):
        for _ in range(64):
            member.write(bytes(1 << 24))
    block = pa.table(dict.fromkeys(header, np.zeros(1 << 20, np.int64)))
    with pyarrow.parquet.ParquetWriter(folder / "zeros.parquet", block.schema) as writer:
        for _ in range(64):
            writer.write_table(block)
    for name in ("zeros.csv.gz", "noisy.csv.gz", "zeros.xlsx", "zeros.parquet"):
        subprocess.run([sys.executable, "-c", REFUSE, name], cwd=folder, check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--names", action="store_true", help="name the states with words")
    parser.add_argument("--shuffled", action="store_true", help="put the rows in random order")
    parser.add_argument("--only-csv", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        path = Path(name) / "model.csv"
        write_model(path, options.rows, options.names, options.shuffled)
        race(path, options.repeats)
        if not options.only_csv:
            from isal import igzip

            packed = path.with_suffix(".csv.gz")
            packed.write_bytes(igzip.compress(path.read_bytes()))
            race(packed, 1)
            bombs(Path(name))


if __name__ == "__main__":
    main()
