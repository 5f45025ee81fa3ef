"""What a reader does on the website, a step at a time. Each gets a page and the address."""

import torch
from playwright.sync_api import expect

from gptviz.ui import style
from gptviz.ui.markup import matrix
from site_checks import axe_findings, layout_faults, unfold

CHAPTER = "chapters/02_layernorm.html"
FOCUS_CAN_BE_SEEN = """() => {
  const box = document.activeElement.getBoundingClientRect();
  const isOnScreen = box.left >= 0 && box.left < innerWidth;
  return isOnScreen && getComputedStyle(document.activeElement).outlineStyle !== "none";
}"""


def visit(page, url, width):
    page.set_viewport_size({"width": width, "height": 850})
    page.goto(url)


def tab_to(page, target, key="Tab"):
    """Press Tab until `target` has the focus, which must be visible at every stop on the way."""
    for _ in range(60):
        page.keyboard.press(key)
        assert page.evaluate(FOCUS_CAN_BE_SEEN), page.evaluate("document.activeElement.outerHTML")
        if target.evaluate("node => node === document.activeElement"):
            return
    raise AssertionError(f"Tab never reaches {target}")


def the_drawers_work_by_keyboard(page, address):
    visit(page, f"{address}/{CHAPTER}", 360)
    menu, contents = page.locator(".sidebar-drawer"), page.locator(".toc-drawer")
    menu_button = page.locator("button.nav-overlay-icon")
    tab_to(page, menu_button)
    page.keyboard.press("Enter")
    expect(menu).to_be_in_viewport(ratio=0.99)
    expect(menu_button).to_have_attribute("aria-expanded", "true")
    tab_to(page, page.locator(".sidebar-search"))
    page.keyboard.press("Escape")
    expect(menu).to_be_hidden()
    expect(menu_button).to_be_focused()

    tab_to(page, page.locator(".theme-toggle:visible"))
    for theme in ("dark", "light", "auto"):
        page.keyboard.press("Enter")
        expect(page.locator("body")).to_have_attribute("data-theme", theme)
    tab_to(page, page.locator("article summary").first)  # Past the closed drawer.

    page.set_viewport_size({"width": 1280, "height": 850})
    tab_to(page, page.locator("button.toc-content-icon"), "Shift+Tab")
    page.keyboard.press("Space")
    expect(contents).to_be_in_viewport(ratio=0.99)
    link = contents.locator("a:visible").nth(2)
    tab_to(page, link)
    heading = page.locator(f"{link.get_attribute('href')} > :is(h2, h3)")
    page.keyboard.press("Enter")
    expect(contents).to_be_hidden()
    expect(heading).to_be_in_viewport()


def a_chapter_works_by_keyboard(page, address):
    visit(page, f"{address}/{CHAPTER}", 360)
    tab_to(page, page.locator(".skip-to-content"))
    page.keyboard.press("Enter")
    expect(page.locator("article")).to_be_focused()

    picture = page.locator(".picture").first
    tab_to(page, picture)
    page.keyboard.press("Enter")
    assert picture.locator("img").bounding_box()["width"] == 720
    page.keyboard.press("ArrowRight")
    expect(picture).not_to_have_js_property("scrollLeft", 0)
    page.keyboard.press("Space")
    assert picture.locator("img").bounding_box()["width"] < 360

    for fold in ("details.solution", "details.choice"):
        page.locator(f"{fold} summary").first.press("Enter")
        expect(page.locator(fold).first).to_have_attribute("open", "")
    unfold(page)
    # This chapter's formulas fit a phone, unless the reader has chosen larger text.
    page.add_style_tag(content="html { font-size: 250% }")
    for kind in (".formulas", ".table-wrapper", "pre"):
        box = page.locator(f"article {kind}[tabindex='0']").first
        box.press("ArrowRight")
        expect(box).not_to_have_js_property("scrollLeft", 0)


def the_darkest_cell_of_a_matrix_can_be_read(page, address):
    colours = [style.QUERY, style.KEY, style.VALUE, style.GRADIENT, style.PARAMETER]
    grids = [matrix("", torch.ones(1, 1), ["cat"], colour=colour).html for colour in colours]
    visit(page, f"{address}/search.html", 1366)
    page.locator("article").evaluate(
        "(article, html) => article.innerHTML = html", f'<div class="output">{"".join(grids)}</div>'
    )
    # The reader's choice of theme is the opposite of their system's.
    for theme, system in [("light", "dark"), ("dark", "light")]:
        page.emulate_media(color_scheme=system)
        page.evaluate("(theme) => document.body.dataset.theme = theme", theme)
        assert axe_findings(page) == []


def an_excerpt_keeps_a_formulas_meaning(page, address):
    visit(page, f"{address}/search.html?q=variance", 1366)
    expect(page.locator("#search-results .context").first).to_be_visible()
    text = page.evaluate(
        "async (url) => Search.htmlToText(await (await fetch(url)).text())", CHAPTER
    )
    for formula in ("μ = 1/D ∑_i x_i", "(x_i − μ)/(√(σ^2 + ε))", "10^(−5)"):
        assert formula in text.replace("ϵ", "ε")


def the_explorer_keeps_its_stage_and_its_place(page, address):
    visit(page, f"{address}/index.html", 1366)
    explorer = page.locator(".gptviz-explorer")
    tab_to(page, page.locator(".skip-to-content"))
    page.keyboard.press("Enter")
    tab_to(page, explorer.locator("[name=block]"))
    tab_to(page, explorer.locator("nav button", has_text="attention"))
    page.keyboard.press("Enter")
    softmax = explorer.locator(".grid", has_text="softmax")
    expect(softmax).to_be_visible()

    for name in ("norms", "mask"):
        switch = explorer.get_by_label(f"the {name}")
        switch.evaluate("box => box.scrollIntoView({ block: 'center', behavior: 'instant' })")
        top = switch.bounding_box()["y"]
        switch.press("Space")
        expect(explorer.locator(".comparison")).to_contain_text(f"Without {name}")
        expect(explorer.locator(".grid")).to_have_count(8)
        expect(switch).to_be_focused()
        assert abs(switch.bounding_box()["y"] - top) < 2
    expect(explorer.locator(".comparison .caution")).to_contain_text("can now see the answer")
    # The matrices are the broken model's: nothing is masked.
    expect(explorer.locator(".detail")).not_to_contain_text("masked: −∞")

    explorer.locator("[name=block]").press("ArrowRight")
    expect(explorer.locator(".detail .caution")).to_contain_text("the intact model's")
    expect(softmax).to_be_visible()
    assert layout_faults(page, [360, 1100]) == []


def back_restores_the_explorer(page, address):
    explorer = page.locator(".gptviz-explorer")
    explorer.get_by_label("Prompt").select_option(index=2)
    explorer.get_by_label("Top-k").fill("1")
    expect(explorer.locator(".chips")).to_contain_text("Japan")
    expect(explorer.locator(".next")).to_contain_text("100.0%")
    page.goto(f"{address}/search.html")
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(explorer.locator(".chips")).to_contain_text("Japan")
        expect(explorer.get_by_label("Prompt")).to_have_value("The capital of Japan is the city of")
        expect(explorer.locator(".next")).to_contain_text("100.0%")
        expect(explorer.get_by_label("Top-k")).to_have_value("1")
        expect(explorer.locator(".comparison")).to_contain_text("Without mask")
        expect(explorer.get_by_label("the mask")).to_be_checked()
        expect(explorer.locator(".detail")).to_have_attribute("data-at", "5 11 attention")


def the_open_explorer_passes_axe(page, address):
    for width, scheme in [(1366, "dark"), (360, "light")]:
        page.set_viewport_size({"width": width, "height": 850})
        page.emulate_media(color_scheme=scheme)
        assert axe_findings(page) == []


def a_failed_load_is_called_one(page, address):
    explorer, recordings = page.locator("#explorer"), "**/recorded/*"
    gelu = explorer.get_by_label("GELU", exact=True)
    for fail in (lambda route: route.abort(), lambda route: route.fulfill(body="")):
        page.route(recordings, fail)
        gelu.click()
        expect(gelu).not_to_be_checked()
        expect(explorer.locator(".message")).to_contain_text("did not load")
        expect(explorer.locator(".message")).to_be_in_viewport()
        expect(explorer.get_by_label("the mask")).to_be_checked()
        page.unroute(recordings)
    gelu.click()
    expect(explorer.locator(".comparison")).to_contain_text("Without gelu")
    expect(explorer.locator(".message")).to_be_empty()

    for lost in (recordings, "**/explorer.js"):
        page.route(lost, lambda route: route.abort())
        page.reload()
        expect(explorer).to_contain_text("did not load")
        expect(explorer).not_to_contain_text("overflow")


# In this order, since a step on the explorer goes on from where the last one left it.
STEPS = [
    the_drawers_work_by_keyboard,
    a_chapter_works_by_keyboard,
    the_darkest_cell_of_a_matrix_can_be_read,
    an_excerpt_keeps_a_formulas_meaning,
    the_explorer_keeps_its_stage_and_its_place,
    back_restores_the_explorer,
    the_open_explorer_passes_axe,
    a_failed_load_is_called_one,
]
