"""Makes the README's pictures in a real JupyterLab: `python docs/images/capture.py`.

To make only some, add `learner` for chapter.png and failure.png, or `widgets` for the other two.
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import expect

from gptcourse.authoring.site.front_page import WRONG_ANSWER

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1] / "tests"))

from lab import browsing, started  # noqa: E402

ROW_VARIANCES = """def row_variances(x):
    deviations = x - row_means(x)
    return row_means(deviations**2)"""


def capture_a_learners_chapter(lab):
    lab.open("02_layernorm")
    lab.menu("View", "Appearance")
    lab.page.get_by_text("Show Left Sidebar").click()
    lab.page.set_viewport_size({"width": 960, "height": 2400})
    lab.run("earlier_answers(")
    first = lab.notebook.locator(".jp-Cell", has_text="Every token at once").first
    for demonstration in first.locator("xpath=following-sibling::*[position() < 6]").all():
        if "%%demo" in demonstration.inner_text():
            demonstration.locator(".cm-content").click()
            lab.page.keyboard.press("Shift+Enter")
    lab.run("def row_variances(", ROW_VARIANCES)
    last = lab.run('check("row_variances"')
    lab.run("def layer_norm(", WRONG_ANSWER)
    lab.run('check("layer_norm"').screenshot(path=HERE / "failure.png")

    first.evaluate("(cell) => cell.scrollIntoView()")
    box, last_box = first.bounding_box(), last.bounding_box()
    top = first.locator("h2").bounding_box()["y"] - 16
    bottom = last_box["y"] + last_box["height"] + 8
    lab.page.screenshot(path=HERE / "chapter.png", clip=box | {"y": top, "height": bottom - top})
    for name in ("chapter.png", "failure.png"):  # With a palette, they are a third of the size.
        picture = Image.open(HERE / name).convert("RGB")
        picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(HERE / name, optimize=True)


def capture_the_widgets(lab):
    lab.open("05_attention")
    lab.run_all()
    panel = lab.notebook.locator(".gptviz-panel").nth(3)
    panel.locator("select").select_option(label="Q = K")
    expect(panel).to_contain_text("With Q = K")
    panel.locator("summary").click()
    panel.screenshot(path=HERE / "qkv-lab.png")

    lab.open("08_gpt")
    lab.run_all()
    explorer = lab.notebook.locator(".gptviz-explorer")
    explorer.get_by_title("block 4, head 3", exact=True).click()
    explorer.get_by_role("button", name="attention").click()
    expect(explorer.locator(".detail")).to_have_attribute("data-at", "4 3 attention")
    explorer.screenshot(path=HERE / "explorer.png")


# Each function, with the options of the `start` that it needs.
CAPTURES = {
    "learner": (capture_a_learners_chapter, []),
    "widgets": (capture_the_widgets, ["--solutions"]),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or CAPTURES:
        capture, options = CAPTURES[name]
        with (
            TemporaryDirectory() as scratch,
            started(Path(scratch), *options) as address,
            browsing(shutil.which("chromium"), address, height=1400) as lab,
        ):
            capture(lab)
