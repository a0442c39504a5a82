from benchmarks.__main__ import PAGE, PARTS, SLOW, with_part

TABLE = "| a |\n|---|\n| 1 |\n"


def test_writing_a_part_replaces_its_own_text_alone():
    page = "Intro\n<!-- one -->\nold\n<!-- end -->\nBetween\n<!-- two -->\nkept\n<!-- end -->\n"
    written = with_part(page, "one", f"{TABLE}mean 2x\n")
    assert written == page.replace("old\n", f"`python -m benchmarks one`\n\n{TABLE}\nmean 2x\n\n")
    assert "```text\n  3 s\n```" in with_part(page, "two", "  3 s\n")


def test_the_page_has_a_place_for_every_part():
    page = PAGE.read_text("utf-8")
    assert [name for name in PARTS | SLOW if page.count(f"<!-- {name} -->\n") != 1] == []
