"""A CSV file of 10 million rows made into a model, beside the time that pandas takes only to read it."""

from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.csv

import mdpkit as mk
from benchmarks import samples
from benchmarks.timing import main, measured, megabytes, report

ROWS = 10_000_000


def race(name, frame, read):
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.Table.from_pandas(frame, preserve_index=False), "table.csv", options)
    runs = [[measured(partial(job, "table.csv"))[:2] for job in (pd.read_csv, read)] for _ in range(2)]
    (theirs, their_peak), (ours, peak) = map(min, zip(*runs, strict=True))
    report(name, "`pandas.read_csv`", theirs, ours, f"peak {megabytes(peak)}; pandas {megabytes(their_peak)}")


def models(scale):
    frame = samples.table(samples.garnet(round(ROWS * scale) // 20))
    race("`load`", frame, mk.load)
    race("`load`, states in words", samples.in_words(frame), mk.load)
    race("`load`, rows shuffled", samples.shuffled(frame), mk.load)


def logs(scale):
    frame = samples.log(1000, round(ROWS * scale))
    plain, timed = frame.drop(columns=["episode", "time"]), frame.drop(columns="next_state")
    race("`estimate`", plain, mk.estimate)
    race("`estimate`, states in words", samples.in_words(plain), mk.estimate)
    race("`estimate`, by episode and time, rows shuffled", samples.shuffled(timed), mk.estimate)


if __name__ == "__main__":
    main(models, logs)
