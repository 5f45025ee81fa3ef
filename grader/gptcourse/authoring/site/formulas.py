"""A Sphinx extension that sets formulas as MathML, which browsers draw with no script."""

import io
import re
from importlib.resources import files
from typing import Any

from docutils import nodes
from fontTools.ttLib import TTFont
from latex2mathml.converter import convert
from sphinx.application import Sphinx

FUNCTION_BEFORE_ITS_ARGUMENT = re.compile(r"(\\(?:ln|log|exp|tanh|sin|cos)) (?=[a-z\\])")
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
    spaced = FUNCTION_BEFORE_ITS_ARGUMENT.sub(r"\1\\, ", tex)
    return convert(spaced, display=display).replace("\\_", "_")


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
