"""Every Python example in the manual runs, top to bottom of its page."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "example.py"
    script.write_text("\n\n".join(examples(page)), encoding="utf-8")
    runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()


def test_the_readme_shows_what_the_demo_prints(capsys):
    runpy.run_path(str(ROOT / "examples" / "stock_control.py"), run_name="__main__")
    rules = [line for line in capsys.readouterr().out.splitlines() if "spell" in line]
    assert len(rules) == 4
    assert all(rule in (ROOT / "README.md").read_text(encoding="utf-8") for rule in rules)
