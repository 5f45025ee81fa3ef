"""A browser tab that outlives its server must not save into another folder's notebook."""

import os
import socket
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from lab import Lab, serving
from support import CHAPTERS

FIRST = f"{CHAPTERS[0]}.ipynb"
NOTICE = "This is the solved edition"


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Runs `start` on the same port each time, as it is on a learner's machine."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        monkeypatch.setenv("JUPYTER_PORT", str(probe.getsockname()[1]))
    return lambda *arguments: serving(tmp_path, ["-m", "gptcourse", "start", *arguments])


@pytest.fixture
def open_tab(chromium):
    """Opens tabs in one browser, so that they share its login cookie."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        context = browser.new_context()

        def open_tab(address):
            lab = Lab(context.new_page(), address)
            lab.wait_until_idle()
            return lab

        yield open_tab
        browser.close()


def type_in(lab, text):
    lab.notebook.locator(".jp-CodeCell .cm-content").first.click()
    lab.page.keyboard.insert_text(text)
    expect(lab.page.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(1)


def save_succeeds(lab):
    def is_the_save(response):
        return response.request.method == "PUT" and FIRST in response.url

    with lab.page.expect_response(is_the_save) as saving:
        # A real click could be caught by one of the dialogs about the lost server.
        lab.notebook.locator("[data-command='docmanager:save']").first.dispatch_event("click")
    return saving.value.ok


def test_a_leftover_tab_saves_into_its_own_notebook_or_nowhere(tmp_path, start, open_tab):
    work, other = tmp_path / "work", tmp_path / "other"
    with start(work, "--solutions") as address:
        solved_tab = open_tab(address)
        type_in(solved_tab, "typed_in_the_solutions")

    with start(work) as address:
        blank = (work / FIRST).read_bytes()
        own_tab = open_tab(address)
        assert save_succeeds(solved_tab)
        assert (work / FIRST).read_bytes() == blank
        assert b"typed_in_the_solutions" in (work / "solutions" / FIRST).read_bytes()

        expect(solved_tab.notebook.get_by_text(NOTICE)).to_be_in_viewport()
        expect(solved_tab.page.locator(".gptcourse-solved-tab")).to_have_count(1)
        expect(own_tab.notebook.get_by_text(NOTICE)).to_have_count(0)
        if shots := os.environ.get("SCREENSHOTS"):
            solved_tab.page.screenshot(path=Path(shots) / "solved-edition.png")
            own_tab.page.screenshot(path=Path(shots) / "own-edition.png")
        solved_tab.page.close()
        type_in(own_tab, "typed_in_another_folder")

    with start(other):
        assert not save_succeeds(own_tab)
        assert b"typed_in_another_folder" not in (other / FIRST).read_bytes()
