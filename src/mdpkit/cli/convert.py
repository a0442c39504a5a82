"""`mdpkit convert`."""

from pathlib import Path
from typing import Annotated

from mdpkit.cli import output, sources
from mdpkit.cli.options import Json, Reading, Source, argument


def convert(
    source: Source,
    out: Annotated[Path, argument("OUT", "An .npz, .csv, .tsv, .xlsx, .parquet, .drn, .mdp or .pomdp file.")],
    *,
    json: Json = False,
    reading: Reading,
) -> None:
    """Save a model in another format."""
    from mdpkit.api import files
    from mdpkit.display import records, summary, wording

    output.check_out(out, [source], ("table", "archive", "drn", "cassandra"))
    mdp = sources.model(source, reading)
    output.save(mdp, out)
    notes = summary.model_notes(mdp)
    if files.check_destination(out.expanduser()) == "table":
        notes += summary.lost_in_table(mdp)
    if json:
        return output.show_json(records.model_record(mdp), notes)
    return output.show(wording.facts([summary.model_fact(mdp, source)]), notes, out)
