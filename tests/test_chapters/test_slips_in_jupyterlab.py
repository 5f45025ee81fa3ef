"""What a newcomer meets in JupyterLab as `start` opens it, with none of its settings changed."""

import os
from pathlib import Path

import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell
from playwright.sync_api import expect

from gptcourse.lab.sanitizing import clean_html
from lab import browsing, started
from support import CHAPTERS, chapter, save

WIDGETS = """%%demo
from torch import randn
import gptref as g
display(viz.sampling_lab(lambda ids: randn(1, 1, 256), g.byte_tokenizer(), "a", g.next_token_probs))
display(viz.position_lab(randn(1024, 64), g.sinusoidal_positions))
display(viz.qkv_lab(g.attention, g.attention_scores, *randn(3, 3, 2), round=3))
viz.matrix("<script>", randn(1, 1), ["a"])"""


def shoot(page, name):
    if shots := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(shots) / f"{name}.png")


def the_first_page_is_the_chapter_alone(lab):
    expect(lab.notebook.get_by_text("Validate", exact=True)).to_be_visible()
    assert lab.page.locator("[title*='Create Assignment'], .Toastify__toast").count() == 0


def a_cell_before_the_set_up_is_told_of_it(lab):
    lab.run("display(viz")
    expect(lab.page.locator(".Toastify__toast")).to_contain_text("Run the set-up cell first")


def run_all_lands_where_it_stopped(lab):
    lab.menu("Run", "Run All Cells")
    told = lab.page.locator(".Toastify__toast", has_text="stopped here")
    expect(told).to_contain_text("a check that does not pass yet")
    stopped = lab.notebook.locator(".jp-Cell.jp-mod-active")
    expect(stopped).to_contain_text('check("row_means"')
    lab.page.wait_for_timeout(1000)  # JupyterLab might yet scroll away again.
    expect(stopped.get_by_text("is not written yet").first).to_be_in_viewport()


def the_controls_show_what_they_hold(lab):
    sampling, positions, qkv = (lab.notebook.locator(".gptviz-panel").nth(i) for i in range(3))
    top_k = sampling.get_by_label("Top-k")
    for option, count in [("3", "3 tokens"), ("off", "256 tokens")]:
        top_k.select_option(option)
        expect(sampling).to_contain_text(count)
        expect(top_k).to_have_value(option)
    prompt = sampling.get_by_label("Prompt")
    prompt.fill("xyz")
    prompt.press("Enter")
    expect(sampling.locator(".gptviz-view")).to_contain_text("xyz")
    expect(prompt).to_be_focused()

    positions.get_by_label("Positions shown").select_option("64")
    expect(positions.locator(".widget-readout")).to_have_text("63")
    expect(positions).to_contain_text("Likeness to position 63")

    box = qkv.locator("input").first
    box.fill("-12.25")
    box.hover()  # That brings up its arrows, which take room.
    assert box.evaluate("box => box.scrollWidth <= box.clientWidth")


def an_export_shows_its_pictures(lab, folder):
    lab.menu("File", "Save and Export Notebook As")
    lab.page.locator(".lm-Menu-itemLabel").get_by_text("HTML", exact=True).click()
    dialog = lab.page.locator(".jp-Dialog")
    expect(dialog.get_by_role("checkbox")).to_be_checked()
    with lab.page.expect_download() as download:
        dialog.get_by_role("button", name="Ok").click()
    download.value.save_as(folder / "export.html")
    lab.page.goto((folder / "export.html").as_uri())
    prose = "".join(lab.page.locator(".jp-RenderedHTMLCommon").all_inner_texts())
    assert not any(source in prose for source in ("<svg", "<path", "<p>", "<details", "display:"))
    assert "<script>" in prose and "Q = K" in prose
    expect(lab.page.locator("h1")).to_contain_text("Welcome")
    expect(lab.page.locator("img").first).not_to_have_js_property("naturalWidth", 0)
    expect(lab.page.locator("svg image").first).to_be_visible()
    lab.page.locator("svg image").first.scroll_into_view_if_needed()


def test_ordinary_slips(tmp_path, chromium):
    notebook = chapter(CHAPTERS[0], "chapters")
    after_setup = [each.id for each in notebook.cells].index("setup") + 1
    rest = [c for c in notebook.cells[after_setup:] if not c.source.startswith("%%demo")]
    notebook.cells[after_setup:] = [new_code_cell(WIDGETS), *rest, new_markdown_cell("The end.")]
    save(notebook, tmp_path / "work" / f"{CHAPTERS[0]}.ipynb")
    with started(tmp_path, settings={}) as address, browsing(chromium, address) as lab:
        for step in (
            the_first_page_is_the_chapter_alone,
            a_cell_before_the_set_up_is_told_of_it,
            run_all_lands_where_it_stopped,
            the_controls_show_what_they_hold,
        ):
            step(lab)
            shoot(lab.page, step.__name__)
        assert lab.errors == []
        an_export_shows_its_pictures(lab, tmp_path)
        shoot(lab.page, "export")


@pytest.mark.parametrize(
    "html",
    [
        "<script>bad()</script>",
        "<img src=x onerror=bad()>",
        "<a href='javascript:bad()'>a</a>",
        "<a href=' DATA:text/html,bad'>a</a>",
        "<svg><use href='data:image/svg+xml,bad'/><image href='https://bad.invalid/a'/></svg>",
        "<svg onload=bad()><script>bad()</script><foreignObject><iframe src=bad></svg>",
        "<p style='background: url(https://bad.invalid)'>",
        "<style>bad { }</style>",
    ],
)
def test_a_sanitized_export_holds_nothing_that_runs(html):
    assert "bad" not in clean_html(html)
