import mdpkit as mk


def test_the_study(tmp_path):
    page = mk.study("corner", seeds=2)
    rows = {name: (steps.estimate, regions) for name, steps, _, regions in page.table("After 200 more").rows}
    assert 17 <= rows["adaptive partition"][0] < rows["the teacher itself"][0]
    assert rows["half-random teacher"][0] < 21 < rows["copying that teacher"][0]
    assert rows["no transition splitting"][1] < rows["adaptive partition"][1] < rows["no merging"][1]
    mk.report(page, tmp_path / "page.html")
    assert "Regions, headings and paths" in (tmp_path / "page.html").read_text(encoding="utf-8")
