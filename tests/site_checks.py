"""What can be wrong with any page of the website: its layout, and what axe-core finds."""

from axe_playwright_python.base import AXE_SCRIPT

# Common screens, and both sides of each width at which the layout changes.
WIDTHS = [360, 390, 736, 737, 768, 769, 1008, 1009, 1100, 1280, 1312, 1313, 1366, 1552, 1920]
SMALLEST_TEXT = 10  # In pixels.

# The theme hides whatever runs off the right edge, so a page can be cut off and not scroll at all.
LAYOUT_FAULTS = """async (smallestText) => {
  await document.fonts.ready;
  await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
  const root = document.documentElement, faults = [];
  const all = (selector) => [...document.querySelectorAll(selector)];
  const name = (node) => `${node.localName} ${JSON.stringify(node.textContent.slice(0, 40))}`;
  if (root.scrollWidth > root.clientWidth) faults.push("is wider than the window");

  const content = document.querySelector(".content"), edge = content.getBoundingClientRect().right;
  if (edge > root.clientWidth + 1) faults.push("the text is cut off");
  const contents = document.querySelector(".toc-drawer");
  const isColumn = getComputedStyle(contents).position !== "fixed";
  if (isColumn && contents.getBoundingClientRect().right > root.clientWidth + 1) {
    faults.push("the table of contents is cut off");
  }
  const visit = (node) => {
    const sticksOut = node.getBoundingClientRect().right > edge + 1;
    if (sticksOut) return faults.push(`sticks out: ${name(node)}`);
    const overflow = getComputedStyle(node).overflowX;
    if (overflow === "visible") return [...node.children].forEach(visit);
    const scrolls = ["auto", "scroll"].includes(overflow) && node.scrollWidth > node.clientWidth;
    if (scrolls && node.tabIndex < 0 && !node.querySelector("[tabindex]")) {
      faults.push(`Tab cannot reach: ${name(node)}`);
    }
  };
  visit(document.querySelector("article"));

  for (const picture of document.images) {
    if (!picture.naturalWidth) faults.push(`no picture: ${picture.src}`);
    // The text is 18 pixels high in a chapter's figure, and 13 in the manual's screenshots.
    const drawnSize = location.pathname.includes("/chapters/") ? 18 : 13;
    const isShrunk = picture.width < picture.naturalWidth;
    if (isShrunk && drawnSize * picture.width / picture.naturalWidth < smallestText) {
      faults.push(`small text: ${picture.src}`);
    }
  }
  for (const plot of all(".output svg")) {
    const sizes = [...plot.querySelectorAll("text")].map((text) => getComputedStyle(text).fontSize);
    const smallest = Math.min(...sizes.map(parseFloat)) * plot.getScreenCTM().a;
    if (smallest < smallestText) faults.push(`small text, ${smallest.toFixed(1)}px: ${name(plot)}`);
  }
  return faults;
}"""

SERIOUS_FINDINGS = """async () => {
  // Of the rules that axe-core runs by default, those whose findings are serious or critical.
  const runOnly = axe._audit.rules
    .filter((rule) => rule.enabled && !rule.tags.some((tag) => axe._audit.tagExclude.includes(tag)))
    .filter((rule) => !["minor", "moderate"].includes(rule.impact))
    .map((rule) => rule.id);
  const options = { runOnly, resultTypes: ["violations"], selectors: false, preload: false };

  // Measuring the contrast of every word of code would take nine tenths of the time. So axe-core
  // measures three elements for each combination of colour, font and backgrounds.
  const contrast = axe._audit.rules.find((rule) => rule.id === "color-contrast");
  const hasText = contrast.matches, counts = new Map();
  const backgrounds = (node) => {
    if (!node) return "";
    const { backgroundColor, opacity } = getComputedStyle(node);
    const isClear = backgroundColor === "rgba(0, 0, 0, 0)" && opacity === "1";
    return (isClear ? "" : `${backgroundColor} ${opacity} `) + backgrounds(node.parentElement);
  };
  contrast.matches = (node, ...rest) => {
    const { color, fontSize, fontWeight } = getComputedStyle(node);
    const look = `${color} ${fontSize} ${fontWeight} ${backgrounds(node)}`;
    const count = counts.get(look) ?? 0;
    if (count === 3 || !hasText.call(contrast, node, ...rest)) return false;
    counts.set(look, count + 1);
    return true;
  };
  const { violations } = await axe.run(options);
  contrast.matches = hasText;
  return violations.flatMap((rule) => rule.nodes.map((node) =>
    `${rule.id}: ${node.html.slice(0, 120)} ${node.any[0]?.message ?? ""}`));
}"""


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach((fold) => fold.open = true)")


def layout_faults(page, widths):
    """Return what is cut off, out of the keyboard's reach or too small to read, at each width."""
    faults = []
    for width in widths:
        page.set_viewport_size({"width": width, "height": 850})
        faults += [f"{width}: {fault}" for fault in page.evaluate(LAYOUT_FAULTS, SMALLEST_TEXT)]
    return faults


def axe_findings(page):
    """Return axe-core's serious and critical findings, one for each element and rule."""
    if not page.evaluate("'axe' in window"):
        page.add_script_tag(content=AXE_SCRIPT)
    return page.evaluate(SERIOUS_FINDINGS)
