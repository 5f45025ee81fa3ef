"""A Sphinx extension that sets formulas as MathML, which browsers draw with no script."""

import io
import re
from importlib.resources import files
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from docutils import nodes
from fontTools.ttLib import TTFont
from latex2mathml.converter import convert
from sphinx.application import Sphinx

FUNCTION = r"\\(?:ln|log|exp|tanh|sin|cos)"
FUNCTION_BEFORE_ITS_ARGUMENT = re.compile(rf"({FUNCTION}) (?=[a-z\d\\])")
FUNCTION_AFTER_A_FACTOR = re.compile(rf"(?<=[a-z\d]) ?(?={FUNCTION})")
MINUS = "\N{MINUS SIGN}"
# After one of these, a minus sign belongs to the number that follows it, as in "x = -1".
BEFORE_A_SIGN = {*"=≈<>≤≥([{,+×·/←→", MINUS}
NOT_OPERATORS = {"∞", "max", "min"}
SET_TIGHTLY = {"/", "‖", "∥"}
# A formula within a sentence may fill a phone's line if it has more symbols than this.
MOST_SYMBOLS_UNBROKEN = 12
WIDE_GAP = re.compile(r"(?:\\qquad\s*)+")


def pack_math_font() -> bytes:
    """Return STIX Two Math as a web font, since many phones have no font for formulas.

    It is under the Open Font License, which the file carries.
    """
    woff = io.BytesIO()
    with (files("ziamath") / "fonts" / "STIXTwoMath-Regular.ttf").open("rb") as file:
        font = TTFont(file)
        font.flavor = "woff"
        font.save(woff)
    return woff.getvalue()


def _to_mathml(tex: str, display: str) -> str:
    """Convert TeX to MathML. `display` is "inline" or "block"."""
    # Left to itself, the converter puts no space in `\ln p`, and a backslash in `\text{a\_b}`.
    tex = FUNCTION_BEFORE_ITS_ARGUMENT.sub(r"\1\\, ", tex)
    tex = FUNCTION_AFTER_A_FACTOR.sub(r"\\,", tex)
    # `\!` takes back a space that TeX puts before a tall bracket, and that a browser does not.
    tex = tex.replace("\\!", "")
    formula = ElementTree.fromstring(convert(tex, display=display).replace("\\_", "_"))
    for element in formula.iter():
        element.tag = element.tag.rpartition("}")[2]  # HTML needs no namespace.
    for parent in formula.iter():
        _correct_spacing(parent)
    pieces = _split_after_equals_signs(formula) if display == "inline" else [formula]
    return "<wbr>".join(ElementTree.tostring(piece, "unicode", method="html") for piece in pieces)


def _correct_spacing(parent: Element) -> None:
    """Mark an element's children so that browsers space and size them as TeX would."""
    previous = None
    for child in parent:
        if child.tag == "mspace":
            continue
        if child.tag == "mtext" or (child.tag == "mo" and child.text in NOT_OPERATORS):
            # Firefox takes words in <mtext> for blank space, and so sets "total - warmup" tight.
            child.tag = "mi"
            child.set("mathvariant", "normal")
        elif child.text == MINUS and (previous is None or previous.text in BEFORE_A_SIGN):
            child.set("form", "prefix")
        elif child.tag == "mo" and child.text in SET_TIGHTLY:
            child.attrib |= {"lspace": "0", "rspace": "0"}
            child.attrib.setdefault("stretchy", "false")
        elif child.text == "⊙":
            child.set("largeop", "false")  # Firefox would draw it as large as a sum's sign.
        elif parent.tag == "mover" and child.text == "^":
            # A keyboard's ^ is too large for a hat, and floats high above its letter.
            child.text = "\N{MODIFIER LETTER CIRCUMFLEX ACCENT}"
            child.set("stretchy", "false")
            parent.set("accent", "true")
        previous = child


def _split_after_equals_signs(formula: Element) -> list[Element]:
    """Return a long formula in pieces, since Chromium never breaks a line within one."""
    symbols = list(formula[0])
    if len(symbols) <= MOST_SYMBOLS_UNBROKEN:
        return [formula]
    pieces = [Element("math")]
    row = SubElement(pieces[-1], "mrow")  # Without a row, Firefox breaks a line at any operator.
    for symbol in symbols:
        row.append(symbol)
        if symbol.text == "=":
            symbol.set("form", "infix")  # It keeps its spaces, though it now ends a piece.
            pieces.append(Element("math"))
            row = SubElement(pieces[-1], "mrow")
    return pieces


def _visit_inline_formula(writer: Any, node: nodes.Element) -> None:
    writer.body.append(_to_mathml(node.astext(), "inline"))
    raise nodes.SkipNode


def _visit_block_formula(writer: Any, node: nodes.Element) -> None:
    """Write formulas that stand side by side as separate elements, which can wrap on a phone."""
    tex = node.astext().strip()
    formulas = [tex] if "\\begin" in tex else WIDE_GAP.split(tex)
    mathml = "".join(_to_mathml(formula, "block") for formula in formulas)
    writer.body.append(f'<div class="formulas">{mathml}</div>')
    raise nodes.SkipNode


def setup(app: Sphinx) -> dict[str, bool]:
    """Register the renderer. Sphinx calls this when it loads the extension."""
    app.add_html_math_renderer(
        "mathml", (_visit_inline_formula, None), (_visit_block_formula, None)
    )
    return {"parallel_read_safe": True}
