"""What a learner meets after a reload, a deletion or a repair, in a real JupyterLab.

The steps share one server and one page. Set SCREENSHOTS to a folder to see the end of each.
"""

import os
from pathlib import Path

from nbformat.v4 import new_code_cell
from playwright.sync_api import expect

from lab import browsing, started
from support import CHAPTERS, chapter, invoke, save

FILE = f"{CHAPTERS[0]}.ipynb"
# One is made of ipywidgets' controls, and the other has a script of its own.
WIDGETS = """import gptref
tiny = gptref.GPTConfig(vocab_size=10, context_length=8, d_model=4, n_heads=2, n_layers=1)
display(viz.curve_lab(gptref.gelu), viz.explore(gptref.GPT(tiny), "3 1 4"))"""
CHALLENGE = "def pairwise_squared_distances("
MAKES_X = "batch = torch.tensor("
USES_X = "the vector of cat:"
FAILURE = "is not written yet"


def press_d_twice(lab, text):
    lab.cell(text).locator(".jp-InputPrompt").click()
    lab.page.keyboard.press("d")
    lab.page.keyboard.press("d")


def expect_live_widgets(lab):
    cell = lab.cell("curve_lab")
    cell.scroll_into_view_if_needed()
    expect(cell.locator(".gptviz-live:visible")).to_have_count(2)
    expect(cell.locator(".gptviz-still:visible")).to_have_count(0)


def expect_still_pictures(lab):
    cell = lab.cell("curve_lab")
    cell.scroll_into_view_if_needed()
    expect(cell.locator(".gptviz-still:visible:has(svg)")).to_have_count(2)
    expect(cell.locator(".gptviz-live:visible")).to_have_count(0)


def a_restart_after_a_reopening_retires_the_widgets(lab, work):
    lab.run("earlier_answers(")
    lab.run("curve_lab")
    lab.save()
    lab.page.locator(".lm-TabBar-tab", has_text=FILE).locator(".lm-TabBar-tabCloseIcon").click()
    expect(lab.notebook).to_have_count(0)
    lab.page.locator(".jp-DirListing-item", has_text=FILE).dblclick()
    lab.wait_until_idle()
    expect_live_widgets(lab)
    lab.menu("Kernel", "Restart Kernel…")
    lab.page.locator(".jp-Dialog").get_by_role("button", name="Confirm").click()
    expect_still_pictures(lab)


def widgets_that_are_made_again_are_alive(lab, work):
    lab.wait_until_idle()
    lab.cell("earlier_answers(").locator(".jp-InputPrompt").click()
    lab.page.keyboard.press("Shift+Enter")  # `run` would wait for its number to change from 1.
    lab.run("def row_means(")
    lab.run('check("row_means"')
    lab.run("curve_lab")
    expect_live_widgets(lab)


def a_challenges_answer_cannot_be_deleted(lab, work):
    press_d_twice(lab, CHALLENGE)
    press_d_twice(lab, MAKES_X)
    expect(lab.cell(MAKES_X)).to_have_count(0)  # So the keys do work on other cells.
    assert lab.cell(CHALLENGE).count() == 1


def an_unsaved_deletion_is_mentioned(lab, work):
    assert "save it" in invoke("repair", work / FILE).output
    expect(lab.run(USES_X)).to_contain_text("Undo Cell Operation")


def a_cell_that_needs_a_deleted_one_is_told_of_repair(lab, work):
    lab.save()
    told = lab.run(USES_X)
    expect(told).to_contain_text("is no longer in this notebook")
    expect(told).to_contain_text("repair 00")
    expect(told).not_to_contain_text("spelling")


def a_shutdown_after_a_reload_retires_the_widgets(lab, work):
    lab.save()
    lab.page.reload()
    lab.wait_until_idle()
    expect_live_widgets(lab)
    lab.menu("Kernel", "Shut Down Kernel")
    expect_still_pictures(lab)


def a_repaired_notebook_keeps_its_plots(lab, work):
    assert "Repaired" in invoke("repair", work / FILE).output
    lab.menu("File", "Reload Notebook from Disk")
    expect(lab.cell(MAKES_X)).to_have_count(1)
    expect_still_pictures(lab)


def an_export_shows_a_failure_once(lab, work):
    lab.menu("File", "Save and Export Notebook As")
    lab.page.locator(".lm-Menu-itemLabel").get_by_text("HTML", exact=True).click()
    with lab.page.expect_download() as download:
        lab.page.locator(".jp-Dialog").get_by_role("button", name="Ok").click()
    download.value.save_as(work / "export.html")
    lab.page.goto((work / "export.html").as_uri())
    failures = lab.page.locator(".jp-OutputArea-child:visible", has_text=FAILURE)
    failures.first.scroll_into_view_if_needed()
    assert failures.count() == 1


STEPS = [
    a_restart_after_a_reopening_retires_the_widgets,
    widgets_that_are_made_again_are_alive,
    a_challenges_answer_cannot_be_deleted,
    an_unsaved_deletion_is_mentioned,
    a_cell_that_needs_a_deleted_one_is_told_of_repair,
    a_shutdown_after_a_reload_retires_the_widgets,
    a_repaired_notebook_keeps_its_plots,
    an_export_shows_a_failure_once,
]
# Autosave could save the deletion that has to stay unsaved.
NO_AUTOSAVE = {"docmanager-extension/plugin": '{"autosave": false}'}


def test_reloading_deleting_and_repairing(tmp_path, chromium, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "data"))  # As for the server.
    work = tmp_path / "work"
    notebook = chapter(CHAPTERS[0], "chapters")
    notebook.cells.append(new_code_cell(WIDGETS))
    save(notebook, work / FILE)
    with (
        started(tmp_path, settings=NO_AUTOSAVE) as address,
        browsing(chromium, address) as lab,
    ):
        for step in STEPS:
            step(lab, work)
            if shots := os.environ.get("SCREENSHOTS"):
                lab.page.screenshot(path=Path(shots) / f"{step.__name__}.png")
