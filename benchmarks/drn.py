"""Time loading DRN files against stormpy, and the refusal of files that claim too much.

python benchmarks/drn.py [FILE.drn[.gz] ...]
"""

import subprocess
import sys
import tempfile
import time
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import stormpy
from scipy import sparse

import mdpkit as mk
from mdpkit.foundations.files import read_bytes

DEFAULT = Path(__file__).parents[2] / "shared" / "data" / "drn" / "wlan-3.drn.gz"
LOADERS = ["mdpkit; mdpkit.load", "stormpy; stormpy.build_model_from_drn"]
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


def best_of(repeats, work):
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def process(code, path):
    subprocess.run([sys.executable, "-c", code, path], check=True)


def race(path):
    ours, theirs = best_of(5, lambda: mk.load(path)), best_of(5, lambda: stormpy.build_model_from_drn(str(path)))
    print(f"{path.name}, the call alone: mdpkit {ours:.3f} s, stormpy {theirs:.3f} s")
    ours, theirs = (best_of(3, partial(process, f"import sys, {load}(sys.argv[1])", path)) for load in LOADERS)
    print(f"{path.name}, a new process: mdpkit {ours:.3f} s, stormpy {theirs:.3f} s")


def no_two_numbers_alike(path, n=30_000):
    """The reader's worst case, since it parses each distinct number once."""
    random = np.random.default_rng(0)
    entries = random.dirichlet(np.ones(4), 2 * n).ravel(), random.integers(n, size=8 * n), np.arange(2 * n + 1) * 4
    rows = sparse.csr_array(entries, (2 * n, n))
    mk.save(mk.from_pairs(np.repeat(np.arange(n), 2), np.tile([0, 1], n), rows, random.random(2 * n), start=0), path)
    return path


def oversized(folder):
    (folder / "trillion.drn").write_text("@type: MDP\n@nr_states\n1000000000000\n@model\nstate 0\naction 0\n0 : 1\n")
    (folder / "trillion.mdp").write_text("states: 1000000000000\nactions: 2\nT: * identity\n")
    (folder / "hollow.mdp").write_text("states: 10000000\nactions: 2\nT: * : 0 : 0 1\n")
    (folder / "dense.mdp").write_text("states: 1000000\nactions: 2\nT: * uniform\nR: * : * : 0 1\n")
    with (
        zipfile.ZipFile(folder / "zeros.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("manifest.npy", "w") as member,
    ):
        for _ in range(1200):
            member.write(bytes(1 << 20))
    return [folder / name for name in ("trillion.drn", "trillion.mdp", "hollow.mdp", "dense.mdp", "zeros.npz")]


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for source in map(Path, sys.argv[1:] or [DEFAULT]):
            unpacked = folder / source.name.removesuffix(".gz")
            unpacked.write_bytes(read_bytes(source))
            race(unpacked)
        race(no_two_numbers_alike(folder / "distinct.drn"))
        for path in oversized(folder):
            seconds = best_of(1, partial(process, CAPPED, path))
            print(f"{path.name}: refused in {seconds:.2f} s, in a new process capped at 2 GB")


if __name__ == "__main__":
    main()
