"""Marking in the real formgrader, in a real browser."""

import base64
import io
import os
import shutil
from pathlib import Path
from urllib.parse import urljoin

import pytest
from PIL import Image
from playwright.sync_api import expect

from gptcourse.sandbox.job import WITHHELD, Verdict
from lab import browsing, serving
from terms import TWO, WRITTEN, Term, place, worked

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


def hand_in(term, answer):
    term.grade({f"ann/{TWO}.ipynb": worked(written=answer)}, assignment="Week 2")


@pytest.fixture(scope="module")
def moved(tmp_path_factory, released_course):
    """A graded course, since moved below a folder whose name is also a glob pattern."""
    folder = tmp_path_factory.mktemp("moved")
    term = Term(folder)
    shutil.copytree(released_course, term.course)
    term.release("02", "Week 2")
    submit = term.executor.submit

    def failing_a_hidden_test(*job):
        future = submit(*job)
        verdict = Verdict(False, WITHHELD, private_message="AssertionError:\n DESIRED: 4722432")
        future.result().verdicts["check-LayerNorm"] = verdict
        return future

    term.executor.submit = failing_a_hidden_test
    hand_in(term, "One.")
    (folder / "Teaching [Fall 2026]").mkdir()
    term.course = term.course.rename(folder / "Teaching [Fall 2026]" / "course")
    return term


def post(page, address, **options):
    [xsrf] = [cookie["value"] for cookie in page.context.cookies() if cookie["name"] == "_xsrf"]
    return page.request.post(urljoin(page.url, address), headers={"X-XSRFToken": xsrf}, **options)


def open_submission(page, term):
    with term.nbgrader() as book:
        submission = book.find_submission_notebook(TWO, TWO, "ann").id
    page.goto(urljoin(page.url, f"/formgrader/submissions/{submission}/"))
    page.wait_for_function("formgrader.grades && formgrader.grades.loaded")


def enter_mark(page, score):
    with saving(page) as saved:
        page.locator(f"input#{WRITTEN[TWO]}").fill(score)
        page.locator(f"input#{WRITTEN[TWO]}").blur()
    return saved.value.status


@pytest.fixture(scope="class")
def page(moved, chromium):
    server = serving(moved.folder, ["-m", "gptcourse", "mark", "--course", moved.course])
    with server as address, browsing(chromium, address, notebook=False) as lab:
        lab.page.wait_for_url("**/formgrader/gradebook*")
        yield lab.page


class TestTheFormgraderThatMarkOpens:
    def test_it_lists_the_hand_ins_and_says_what_is_switched_off(self, page):
        page.get_by_role("link", name="Manage Assignments").click()
        row = page.locator("tr", has_text=TWO)
        expect(row.locator(".num-submissions")).to_have_text("1")
        expect(row.locator(".assign a")).to_be_hidden()
        shoot(page, "formgrader-assignments")
        row.locator(".num-submissions a").click()
        expect(page.locator("td.student-id")).to_have_text("ann")
        expect(page.locator("#switched-off")).to_contain_text("no isolation. Use grade.")
        expect(page.locator("td.autograde a")).to_be_hidden()
        shoot(page, "formgrader-submissions")

    def test_the_server_runs_no_students_code_and_makes_nothing_for_students(self, page, moved):
        for action, command in [
            (f"submission/{TWO}/ann/autograde", "`grade`"),
            (f"assignment/{TWO}/generate_feedback", "`grade`"),
            (f"assignment/{TWO}/release_feedback", "`grade`"),
            (f"assignment/{TWO}/ann/generate_feedback", "`grade`"),
            (f"assignment/{TWO}/ann/release_feedback", "`grade`"),
            (f"assignment/{TWO}/assign", "`release`"),
            (f"assignment/{TWO}/release", "`release`"),
        ]:
            response = post(page, f"/formgrader/api/{action}")
            assert response.status == 403 and command in response.json()["error"]
        notebook = f"autograded/ann/{TWO}/{TWO}.ipynb"
        assert post(page, "/assignments/validate", data={"path": notebook}).status == 404
        session = {"type": "notebook", "kernel": {"name": "python3"}}
        refusal = post(page, "/api/sessions", data=session | {"path": notebook})
        assert not refusal.ok and "use `grade`" in refusal.text()
        assert post(page, "/api/sessions", data=session | {"path": f"source/{TWO}/x.ipynb"}).ok

    def test_its_link_to_the_source_needs_no_login(self, page):
        page.goto(urljoin(page.url, "/formgrader/manage_assignments"))
        with page.expect_popup() as popup:
            page.get_by_role("link", name=TWO).click()
        expect(popup.value.locator(".jp-DirListing-item", has_text=f"{TWO}.ipynb")).to_be_visible()
        assert "/lab" in popup.value.url
        shoot(popup.value, "formgrader-source")
        popup.value.close()

    def test_its_shortcuts_work_with_no_network(self, page, moved):
        open_submission(page, moved)
        expect(page.get_by_text("DESIRED: 4722432")).to_be_visible()
        page.locator("input#check-LayerNorm").focus()
        shoot(page, "formgrader-hidden-error")
        for message in ("Submission flagged", "Submission unflagged"):
            page.keyboard.press("Control+Shift+F")
            expect(page.locator("#statusmessage")).to_have_text(message)
        with page.expect_navigation():
            page.keyboard.press("Control+.")
        assert page.url.endswith(f"/gradebook/{TWO}/{TWO}")

    def test_a_mark_from_an_outdated_page_is_kept_and_flagged(self, page, moved):
        open_submission(page, moved)
        hand_in(moved, "Two.")
        assert enter_mark(page, "1.5") == 409
        expect(page.locator("#page-warning")).to_contain_text("What you entered is kept")
        shoot(page, "formgrader-outdated")
        moved.grade()
        assert moved.row("ann", "written_score", "status") == ("1.5", "flagged")
        page.keyboard.press("Control+Shift+F")
        expect(page.locator("#page-warning")).to_contain_text("before you change its flag")
        open_submission(page, moved)
        expect(page.get_by_text("has changed since it was marked")).to_be_visible()
        assert enter_mark(page, "2") == 200
        moved.grade()
        assert moved.row("ann", "written_score", "status") == ("2", "graded")


def test_an_outdated_page_of_stock_formgrader_is_noticed_too(term, tmp_path, chromium):
    term.release("02", "Week 2")
    hand_in(term, "One.")
    start = "import os, sys, jupyterlab.labapp; os.chdir(sys.argv.pop(1)); jupyterlab.labapp.main()"
    options = ["--allow-root", "--LabApp.default_url=/formgrader/gradebook"]
    server = serving(tmp_path, ["-c", start, term.course, *options])
    with server as address, browsing(chromium, address, notebook=False) as lab:
        lab.page.wait_for_url("**/formgrader/gradebook*")
        open_submission(lab.page, term)
        hand_in(term, "Two.")
        enter_mark(lab.page, "1.5")
    term.grade()
    assert term.row("ann", "written_score", "status") == ("1.5", "flagged")
    assert "The mark was given to:**\n\n> One." in term.page("ann").cells[0].source
