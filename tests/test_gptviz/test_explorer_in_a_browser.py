import os
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

from lab import browsing, explorer_notebook, started
from support import run


def enter(prompt, text):
    prompt.fill(text)
    prompt.press("Enter")


def a_refused_prompt_leaves_the_views_agreeing(explorer, prompt, candidates):
    expect(prompt).to_be_focused()
    explorer.get_by_title("block 2, head 3", exact=True).click()
    expect(explorer.locator(".detail")).to_have_attribute("data-at", "2 3 logits")
    expect(explorer.locator(".message")).to_contain_text("still show")
    expect(candidates.first).to_be_disabled()
    candidates.first.click(force=True)
    explorer.get_by_role("button", name="attention").click()
    expect(explorer.locator(".detail")).to_have_attribute("data-at", "2 3 attention")
    expect(prompt).to_have_value("a " * 99)


def a_token_is_never_appended_to_another_prompt(explorer, prompt, candidates):
    enter(prompt, "Once upon a")
    expect(candidates.first).to_contain_text("time")
    prompt.fill("Thank you very")
    expect(explorer).to_contain_text("Press Enter to run your new prompt")
    candidates.first.click(force=True)
    expect(candidates.first).to_contain_text("much")
    expect(prompt).to_have_value("Thank you very")
    candidates.first.press("Enter")
    expect(prompt).to_have_value("Thank you very much")
    expect(candidates.first).not_to_contain_text("much")
    expect(candidates.first).to_be_focused()


def what_is_broken_is_marked(explorer, prompt, candidates):
    explorer.get_by_label("head 2.3", exact=True).check()
    expect(explorer.locator(".heads .off")).to_have_count(1)
    expect(explorer.locator(".remark")).to_contain_text("This head is switched off")
    expect(explorer.locator(".comparison")).to_contain_text("apply only to the list above")
    enter(prompt, "Data visualization empowers users to")
    explorer.get_by_title("block 11, head 0", exact=True).click()
    explorer.get_by_label("the norms").check()
    expect(explorer.locator(".remark")).to_contain_text("overflowed")
    expect(explorer.locator(".grid", has_text="softmax")).to_contain_text("NaN")
    read = "c => [...c.getContext('2d').getImageData(c.width - 1, 0, 1, 1).data]"
    masked, overflowed = (
        explorer.locator(".grid", has_text=title).locator("canvas").evaluate(read)
        for title in ("masked", "softmax")
    )
    assert masked[0] == masked[1] and overflowed[0] > overflowed[1] + 100


def a_long_prompt_keeps_its_token_in_sight(explorer, prompt, candidates):
    explorer.get_by_label("the norms").uncheck()
    explorer.get_by_role("button", name="attention").click()
    enter(prompt, "visualization " * 40 + "of")
    queries = explorer.locator(".lines .query")
    expect(queries.last).to_contain_text("of")
    expect(queries.last).to_be_in_viewport()
    count = queries.count()
    candidates.first.click()
    expect(queries).to_have_count(count + 1)
    assert prompt.evaluate("box => box.scrollLeft + box.clientWidth > box.scrollWidth - 3")
    for place in (0, 30):
        explorer.locator(".chips span").nth(place).hover()
        expect(queries.nth(place)).to_be_in_viewport()


def test_the_explorer_and_the_still_that_it_leaves(tmp_path, chromium, weights):
    theme, shots = os.environ.get("THEME", "Light"), os.environ.get("SCREENSHOTS")
    path = explorer_notebook(tmp_path)
    with started(tmp_path, theme=theme) as address, browsing(chromium, address, 1400) as lab:
        lab.run_all()
        explorer, still = (
            lab.notebook.locator(f".gptviz-{kind}") for kind in ("explorer", "still")
        )
        candidates = explorer.locator(".next button")
        expect(candidates.first).to_contain_text("15.8%")
        expect(still.first).to_be_hidden()

        explorer.get_by_title("block 4, head 11", exact=True).click()
        explorer.get_by_role("button", name="attention").press("Enter")
        expect(explorer.locator(".detail")).to_contain_text("Block 4, head 11")
        weights = explorer.locator(".grid", has_text="softmax")
        for key in ("ArrowDown", "ArrowDown", "ArrowRight"):
            weights.locator("canvas").press(key)
        expect(weights.locator(".readout")).to_have_text("␣em, key ␣visualization: 1")
        explorer.locator(".chips span").nth(3).hover()
        expect(explorer.locator(".lit")).to_have_count(1 + 2 + 8)  # Chip, lines and grids.
        expect(explorer.locator(".weight").nth(2)).to_have_text("1.00")

        explorer.get_by_label("the mask").check()
        expect(explorer.locator(".comparison")).to_contain_text("Without mask")
        expect(explorer.locator(".comparison .caution")).to_contain_text("can now see the answer")
        expect(explorer.locator(".comparison")).to_contain_text("visualize and visualize data")
        for stage in ["", "embedding", "feed-forward", "stream", "logits"]:
            if stage:
                explorer.get_by_role("button", name=stage).click()
                expect(explorer.locator(".detail")).to_have_attribute("data-at", f"4 11 {stage}")
            if shots:
                explorer.screenshot(path=Path(shots) / f"{theme}-explorer-{stage}.png")
        explorer.get_by_label("the mask").uncheck()
        expect(explorer.locator(".comparison")).to_be_empty()

        explorer.get_by_label("Top-k").press("ArrowRight")
        expect(candidates.first).to_contain_text("100.0%")
        candidates.nth(1).click()
        prompt = explorer.get_by_label("Prompt")
        expect(prompt).to_have_value("Data visualization empowers users to create")
        for text, where, shown in [
            ("<b>$x$</b>", ".chips", "<27b65>"),
            ("a " * 99, ".message", "64"),
        ]:
            prompt.fill(text)
            prompt.press("Enter")
            expect(explorer.locator(where)).to_contain_text(shown)
        assert explorer.locator(".chips b").count() == 0
        for step in (
            a_refused_prompt_leaves_the_views_agreeing,
            a_token_is_never_appended_to_another_prompt,
            what_is_broken_is_marked,
            a_long_prompt_keeps_its_token_in_sight,
        ):
            step(explorer, prompt, candidates)
            if shots:
                explorer.screenshot(path=Path(shots) / f"{theme}-{step.__name__}.png")
        assert lab.errors == []

        with lab.page.expect_response(
            lambda response: response.request.method == "PUT" and path.name in response.url
        ):
            lab.menu("File", "Save Notebook")
        expect(lab.page.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(0)
        expect(lab.notebook.locator(".gptviz-panel")).to_be_visible()
        lab.menu("Kernel", "Restart Kernel…")
        lab.page.locator(".jp-Dialog").get_by_role("button", name="Confirm").click()
        expect(lab.notebook.locator(".gptviz-live:visible")).to_have_count(0)
        expect(lab.notebook.get_by_text("A still picture").filter(visible=True)).to_have_count(2)
        lab.wait_until_idle()
        lab.open(path.stem)
        expect(explorer).to_have_count(0)
        expect(still).to_have_count(2)
        for picture in still.all():
            expect(picture.locator("svg").first).to_be_visible()
        notices = lab.notebook.get_by_text("Error displaying widget")
        expect(notices).to_have_count(2)
        expect(notices.filter(visible=True)).to_have_count(0)
        if shots:
            lab.page.screenshot(path=Path(shots) / f"{theme}-explorer-saved.png")
    exported = run("--to", "html", "--stdout", path, module="nbconvert").stdout
    assert exported.count('class="gptviz-still ') == 2 and "15.8%" in exported


@pytest.mark.slow
def test_every_widget_of_the_explorer_follows_smollm2(tmp_path, chromium, downloads):
    notebook = nbformat.read(path := explorer_notebook(tmp_path), 4)
    notebook.cells = [nbformat.v4.new_code_cell('import gptviz\ngptviz.explore("smollm2")')]
    nbformat.write(notebook, path)
    with started(tmp_path) as address, browsing(chromium, address, 2200) as lab:
        lab.run_all()
        explorer = lab.notebook.locator(".gptviz-explorer")
        explorer.get_by_title("block 29, head 8", exact=True).click()
        explorer.get_by_role("button", name="feed-forward").click()
        expect(explorer.locator(".detail")).to_contain_text("after gate")
        explorer.get_by_label("the rotation").check()
        expect(explorer.locator(".comparison")).to_contain_text("Without positions")
        if shots := os.environ.get("SCREENSHOTS"):
            explorer.screenshot(path=Path(shots) / "explorer-smollm2.png")
        assert lab.errors == []
