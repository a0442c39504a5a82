"""How soon a file that claims too much is refused, by a new process that is capped at 2 GB."""

import gzip
import subprocess
import sys
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from benchmarks.timing import duration, fastest, main, row

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
import mdpkit
try:
    mdpkit.load(sys.argv[1])
except mdpkit.ModelError:
    sys.exit(0)
sys.exit("not refused")
"""


def write_files():
    Path("trillion.drn").write_text("@type: MDP\n@nr_states\n1000000000000\n@model\nstate 0\naction 0\n0 : 1\n")
    Path("trillion.mdp").write_text("states: 1000000000000\nactions: 2\nT: * identity\n")
    Path("hollow.mdp").write_text("states: 10000000\nactions: 2\nT: * : 0 : 0 1\n")
    Path("dense.mdp").write_text("states: 1000000\nactions: 2\nT: * uniform\nR: * : * : 0 1\n")
    Path("zeros.csv.gz").write_bytes(gzip.compress(bytes(1 << 24)) * 256)
    # This one packs no better than a real table, so it is refused only at the outer limit.
    Path("noisy.csv.gz").write_bytes(gzip.compress(np.random.default_rng(0).bytes(1 << 14) + bytes(1 << 20)) * 2048)
    for name, inner in [("zeros.npz", "manifest.npy"), ("zeros.xlsx", "xl/sharedStrings.xml")]:
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file, file.open(inner, "w") as member:
            member.writelines([bytes(1 << 20)] * 1200)
    block = pa.table(dict.fromkeys(["state", "action", "next_state", "probability", "reward"], np.zeros(1 << 20, int)))
    with pyarrow.parquet.ParquetWriter("zeros.parquet", block.schema) as writer:
        for _ in range(64):
            writer.write_table(block)


def refusals(scale):
    write_files()
    for path in sorted(Path().iterdir()):
        seconds, _ = fastest(partial(subprocess.run, [sys.executable, "-c", CAPPED, path], check=True), patience=0)
        row({"file": path.name, "refused in": duration(seconds)})


if __name__ == "__main__":
    main(refusals)
