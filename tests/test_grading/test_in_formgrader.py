"""Marking in the real formgrader, in a real browser."""

import base64
import io
import os
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

from lab import browsing, serving
from terms import TWO, WRITTEN, place, worked

pytestmark = pytest.mark.heavy

ANSWER = """Token `j<i` may be seen, that is $j<i$, but **no later** one. See [this][1].

![remote](https://example.org/a.png) ![mine](attachment:proof.png) <script>alert(1)</script>

[1]: javascript:alert(1)
"""
ROSTER = 'id,name\n101,"Doe, Jane"\n'


def with_a_picture(cells):
    picture = io.BytesIO()
    Image.new("RGB", (120, 40), "teal").save(picture, "PNG")
    data = base64.b64encode(picture.getvalue()).decode()
    cells[place(cells, WRITTEN[TWO])]["attachments"] = {"proof.png": {"image/png": data}}


def shoot(page, name, **options):
    if shots := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(shots) / f"{name}.png", **options)


def saving(page):
    page.wait_for_load_state("networkidle")
    return page.expect_response(lambda response: response.request.method == "PUT")


def test_marking_an_answer_and_then_its_replacement(term, tmp_path, chromium):
    first = worked(written=ANSWER, change=with_a_picture)
    term.grade({f"doejane_101_7001_{TWO}.ipynb": first}, ROSTER)
    server = serving(tmp_path, ["-m", "gptcourse", "mark", "--course", term.course])
    with server as address, browsing(chromium, address, notebook=False) as lab:
        page = lab.page
        expect(page.locator("tr", has_text=TWO).locator(".num-submissions")).to_have_text("1")
        for _ in ("assignment", "notebook"):
            with page.expect_navigation():
                page.get_by_role("link", name=TWO).last.click()
        expect(page.get_by_text("Doe, Jane")).to_be_attached()
        page.get_by_role("link", name="Submission #1").click()
        panel = page.locator(".nbgrader_cell", has=page.locator(f"input#{WRITTEN[TWO]}"))
        expect(panel).to_contain_text("Token j<i may be seen, that is $j<i$, but no later one.")
        expect(panel.locator(".panel-body").locator("a, script")).to_have_count(0)
        assert panel.locator("img").evaluate_all("all => all.map(i => i.naturalWidth)") == [120]

        # The boxes listen only once the marks have arrived.
        expect(panel.locator("input.needs_manual_grade")).to_be_visible()
        for box, text in [
            (panel.locator("input.score"), "1.5"),
            (panel.locator("textarea"), "Good."),
        ]:
            with saving(page):
                box.fill(text)
                box.blur()
        shoot(page, "formgrader")
        term.grade()
        assert term.row("doejane_101", "total", "status") == ("8.5", "graded")

        second = worked(wrong=["LayerNorm"], written="Other words.")
        term.grade({f"doejane_101_7002_{TWO}.ipynb": second})
        assert term.row("doejane_101", "total", "status") == ("5.5", "flagged")
        page.reload()
        expect(page.get_by_text("has changed since it was marked")).to_be_visible()
        shoot(page, "formgrader-flagged")
        report = page.context.browser.new_page()
        report.goto((term.course / "report.html").as_uri())
        expect(report.get_by_text("press Resolve")).to_be_visible()
        shoot(report, "report", full_page=True)
        expect(panel.get_by_role("button", name="Resolve")).to_be_visible()
        expect(panel.locator("input.needs_manual_grade")).to_be_visible()
        with saving(page):
            panel.get_by_role("button", name="Resolve").click()
    term.grade()
    assert term.row("doejane_101", "total", "status") == ("5.5", "graded")
    assert "Good." in (term.course / "feedback" / "doejane_101.html").read_text("utf-8")
