import shlex
from pathlib import Path

import pytest
from bs4 import BeautifulSoup


def page():
    return BeautifulSoup(Path("page.html").read_text(encoding="utf-8"), "html.parser")


@pytest.mark.parametrize(
    "line",
    [
        "solve room.txt --slip 0.1 --method policy-iteration",
        "evaluate press.csv random --discount 0.9 --loss",
        "simulate room.txt --slip 0.3 --episodes 20",
        "learn press.csv --discount 0.9 --steps 300",
        "estimate log.csv --discount 0.9 --resamples 40 --no-terminal",
        "convert press.csv press.npz",
    ],
    ids=lambda line: line.split()[0],
)
def test_the_command_on_the_page_gives_the_same_answer(shell, line):
    shell.text("simulate press.csv random --episodes 30 --max-steps 9 --seed 0 --out log.csv")
    first = shell.json(f"{line} --report page.html")
    assert page().select("img")
    program, *words = shlex.split(page().select_one(".command").text)
    again = shell.json(shlex.join(word for word in words if word not in ("--report", "page.html", "--json")))
    assert (program, again | {"seconds": 0}) == ("mdpkit", first | {"seconds": 0})


def test_the_page_has_the_answer_and_the_notes(shell):
    Path("cut.txt").write_text("S.G#.\n")
    printed = shell.text("solve cut.txt --report page.html")
    assert printed == shell.text("solve cut.txt")
    assert "2 (from state (0, 0))" in [fact.text for fact in page().select("dd")]
    assert printed.splitlines()[-1] in [paragraph.text for paragraph in page().select("p")]


def test_a_report_is_checked_before_the_work(shell):
    before = Path("press.csv").read_text()
    assert "End its name in .html" in shell.error("solve press.csv --report press.csv")
    Path("link.html").symlink_to("press.csv")
    assert "which this command reads" in shell.error("solve press.csv --report link.html")
    assert "no folder" in shell.error("study maze --report no/page.html")
    assert Path("press.csv").read_text() == before


def test_study(shell):
    assert shell.json("study hallway")["settings"]["study"] == "hallway"
    assert "-2.4375" in shell.text("study hallway --report page.html")
    assert len(page().select("input[type=range]")) == 5
    assert "Did you mean 'maze'" in shell.error("study mace")
    assert "does not take --seeds" in shell.error("study hallway --seeds 3")
    assert "--seeds must be" in shell.error("study maze --seeds 0")
    assert "no such file" in shell.error("study maze --maze none.txt")
