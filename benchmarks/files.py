"""Every writer and reader, small and large, and the DRN reader beside Storm's."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import mdpkit as mk
from benchmarks import peers, samples
from benchmarks.samples import garnet
from benchmarks.solving import build
from benchmarks.timing import DATA, fastest, growth, has_data, main, report
from mdpkit.foundations.files import read_bytes

STATES = {
    "npz": 500_000,
    "parquet": 100_000,
    "csv": 30_000,
    "csv.gz": 30_000,
    "drn": 50_000,
    "mdp": 20_000,
    "xlsx": 1500,
}


def round_trip(suffix, states):
    def check(mdp):
        peers.check(garnet(mdp.n_states), mk.solve(mdp.replace(minimize=False)).values)

    growth(f"`save` .{suffix}", lambda n: partial(mk.save, build(garnet(n)).replace(start=0), f"{n}.{suffix}"), states)
    growth(f"`load` .{suffix}", lambda n: partial(mk.load, f"{n}.{suffix}", discount=0.95), states, check)


def written_map(suffix, n):
    free, path = samples.floor(n), Path(f"{n}.{suffix}")
    for image in (f"{n}.png", f"{n}.pgm"):
        Image.fromarray(np.uint8(254) * free).save(image)
    texts = {
        "txt": samples.drawing(free),
        "map": f"type octile\nheight {len(free)}\nwidth {len(free)}\nmap\n{samples.drawing(free, '@')}",
        "yaml": f"{{image: {n}.pgm, resolution: 1, origin: [0, 0, 0], occupied_thresh: 0.65, free_thresh: 0.2}}",
    }
    if suffix in texts:
        path.write_text(texts[suffix])
    np.testing.assert_array_equal(mk.Grid.read(path).free, free)
    return partial(mk.Grid.read, path)


def formats(scale):
    for suffix, states in STATES.items():
        round_trip(suffix, round(states * scale))
    for suffix in ("txt", "map", "png", "yaml"):
        growth(f"`Grid.read` .{suffix}", partial(written_map, suffix), round(1_000_000 * scale))


def against_storm(path):
    import stormpy

    def process(load):
        return fastest(lambda: subprocess.run([sys.executable, "-c", f"import {load}({path!r})"], check=True))[0]

    (theirs, model), (ours, mdp) = (fastest(partial(load, path)) for load in (stormpy.build_model_from_drn, mk.load))
    assert model.nr_states == mdp.n_states
    report(f"{path}, the call", "stormpy", theirs, ours)
    theirs, ours = process("stormpy; stormpy.build_model_from_drn"), process("mdpkit; mdpkit.load")
    report(f"{path}, a new process", "stormpy", theirs, ours)


def drn(scale):
    # The reader's worst case, since it parses each distinct number once.
    mk.save(build(garnet(round(12_000 * scale), discount=1.0)).replace(start=0), "random.drn")
    against_storm("random.drn")
    if has_data("drn"):
        Path("wlan-3.drn").write_bytes(read_bytes(DATA / "drn" / "wlan-3.drn.gz"))
        against_storm("wlan-3.drn")


if __name__ == "__main__":
    main(formats, drn)
