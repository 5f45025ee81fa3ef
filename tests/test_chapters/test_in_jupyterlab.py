"""A learner's steps through a chapter, in a real JupyterLab."""

import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from gptcheck.reference import reference_source
from lab import browsing, started
from support import CHAPTERS, chapter, invoke, save


def validate(lab):
    lab.notebook.get_by_text("Validate", exact=True).click()
    dialog = lab.page.locator(".jp-Dialog")
    expect(dialog).to_contain_text("Validation Results")
    text = dialog.inner_text()
    dialog.get_by_role("button", name="Ok").click()
    return text


def follow_link(lab, failure, number):
    """Click the passage that a failure names, and see that its heading comes into view."""
    link = failure.get_by_role("link")
    title = re.fullmatch(f'"(.*)" in chapter {number}', link.inner_text())[1]
    link.click()
    expect(lab.notebook.get_by_role("heading", name=title).first).to_be_in_viewport()
    if shots := os.environ.get("SCREENSHOTS"):
        lab.page.screenshot(path=Path(shots) / f"passage-{number}.png")


def test_a_learner_goes_from_an_empty_chapter_to_a_passing_answer(tmp_path, chromium, weights):
    with started(tmp_path) as address, browsing(chromium, address) as lab:
        expect(lab.notebook.locator("h1")).to_contain_text("00 · Welcome")
        lab.open("02_layernorm")
        assert validate(lab).count("is not written yet") == 3

        expect(lab.run("earlier_answers(")).to_contain_text("0 of 10 are yours")
        lab.run("load_gpt2()")
        lab.run("traces =")
        lab.run("def layer_norm(")
        expect(lab.run("layer_norm_lab")).to_contain_text("This runs on the reference layer_norm")

        right = "def layer_norm(x, scale, shift, eps=1e-5):\n"
        right += "    variance = x.var(-1, keepdim=True, correction=0)\n"
        right += "    return (x - row_means(x)) / (variance + eps).sqrt() * scale + shift"
        lab.run("def layer_norm(", right.replace(", correction=0", ""))
        told = lab.run('check("layer_norm"')
        expect(told).to_contain_text("the squared deviations by D - 1")
        expect(told).not_to_contain_text("Traceback")
        if shots := os.environ.get("SCREENSHOTS"):
            lab.page.screenshot(path=Path(shots) / "diagnosis.png")
        follow_link(lab, told, "02")

        lab.run("def layer_norm(", right)
        expect(lab.run('check("layer_norm"')).to_contain_text("layer_norm passes")
        widget = lab.run("layer_norm_lab")
        expect(widget).to_contain_text("This runs on your layer_norm")
        expect(widget).to_contain_text("After: mean 0.00")

        # A fault in an answer of another chapter links to that notebook.
        lab.run("def layer_norm(", f"def row_means(x):\n    return x.sum(-1, True)\n{right}")
        follow_link(lab, lab.run('check("layer_norm"'), "00")


def test_start_resumes_at_the_first_unfinished_chapter_and_validate_agrees(tmp_path, chromium):
    for name in CHAPTERS[:2]:
        save(chapter(name), tmp_path / "work" / f"{name}.ipynb")
    answers = [reference_source(name) for name in ("row_variances", "layer_norm", "LayerNorm")]
    with started(tmp_path) as address, browsing(chromium, address) as lab:
        expect(lab.notebook.locator("h1")).to_contain_text("02 · Layer norm")
        for source in answers:
            first_words = source.partition("(")[0]  # Such as "class LayerNorm".
            lab.run(first_words, source)
        written = lab.notebook.locator(".jp-MarkdownCell", has_text="YOUR ANSWER HERE")
        written.locator(".jp-RenderedMarkdown").dblclick()
        written.locator(".cm-content").click()
        lab.page.keyboard.press("ControlOrMeta+a")
        lab.page.keyboard.insert_text("It would see the future.")
        expect(written).to_have_count(0)
        assert "Success! Your notebook passes all the tests." in validate(lab)


@pytest.mark.parametrize("theme", ["Light", pytest.param("Dark", marks=pytest.mark.slow)])
def test_a_failure_is_pictured_and_a_practice_bug_is_worked(theme, tmp_path, chromium, weights):
    def shoot(part, name):
        if shots := os.environ.get("SCREENSHOTS"):
            part.screenshot(path=Path(shots) / f"{name}-{theme}.png")

    work = tmp_path / "work"
    wrong = "def gelu(x):\n    inner = math.sqrt(2 / math.pi) * x + 0.044715 * x**3\n"
    wrong += "    return 0.5 * x * (1 + torch.tanh(inner))"
    for name in CHAPTERS[:3]:
        save(chapter(name), work / f"{name}.ipynb")
    save(chapter(CHAPTERS[3], gelu=wrong), work / f"{CHAPTERS[3]}.ipynb")
    invoke("practice", work, "--bugs", "2", "--seed", "3")
    with started(tmp_path, theme=theme) as address, browsing(chromium, address) as lab:
        for text in ("earlier_answers(", "def relu(", "def gelu(", "class FeedForward("):
            lab.run(text)
        told = lab.run('check("gelu"')
        expect(told.locator("mark")).to_have_text("math.sqrt(2 / math.pi) * x + 0.044715 * x**3")
        expect(told.locator(".jp-OutputArea-child:visible")).to_have_count(1)
        assert "`" not in told.inner_text() and "expected" in told.inner_text()
        shoot(told, "failure")
        ending = lab.run("--ends 03")
        expect(ending).to_contain_text("with your gelu")
        shoot(ending, "consequences")

        lab.page.goto(f"{lab.page.url.partition('/lab')[0]}/lab/workspaces/p/tree/practice-1.ipynb")
        expect(lab.notebook.locator("h1")).to_contain_text("Practice 1")
        lab.wait_until_idle()
        lab.run_all()
        expect(lab.notebook.locator(".jp-OutputArea", has_text="not pass yet")).to_have_count(2)
        call = lab.cell('practise("').first.locator(".cm-content").inner_text().strip()
        explained = lab.run(call[:-1], call.replace(")", ", explain=True)"))
        expect(explained.locator("mark").first).to_be_visible()
        shoot(lab.page, "practice")
        name = re.search('"(.*)"', call)[1]
        lab.run(f" {name}_1(", reference_source(name).replace(f" {name}(", f" {name}_1("))
        expect(lab.run('practise("')).to_contain_text("You found it")
