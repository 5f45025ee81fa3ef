"""A Sphinx extension that sets formulas as MathML, which browsers draw with no script."""

import io
import re
from importlib.resources import files
from typing import Any

from docutils import nodes
from fontTools.ttLib import TTFont
from latex2mathml.converter import convert
from sphinx.application import Sphinx


def font() -> tuple[str, bytes]:
    """STIX Two Math, under the Open Font License that it carries. Many phones have no such font."""
    with (files("ziamath") / "fonts" / "STIXTwoMath-Regular.ttf").open("rb") as file:
        stix, packed = TTFont(file), io.BytesIO()
        stix.flavor = "woff"
        stix.save(packed)
    return "math.woff", packed.getvalue()


def _mathml(tex: str, display: str) -> str:
    """The converter leaves no space in `\\ln p`, and a backslash in `\\text{a\\_b}`."""
    spaced = re.sub(r"(\\(?:ln|log|exp|tanh|sin|cos)) (?=[a-z\\])", r"\1\\, ", tex)
    return convert(spaced, display=display).replace("\\_", "_")


def _inline(writer: Any, node: nodes.Element) -> None:
    writer.body.append(_mathml(node.astext(), "inline"))
    raise nodes.SkipNode


def _block(writer: Any, node: nodes.Element) -> None:
    """Formulas that stand side by side may then wrap on a narrow screen."""
    tex = node.astext().strip()
    pieces = [tex] if "\\begin" in tex else re.split(r"(?:\\qquad\s*)+", tex)
    set_apart = "".join(_mathml(piece, "block") for piece in pieces)
    writer.body.append(f'<div class="formulas">{set_apart}</div>')
    raise nodes.SkipNode


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_html_math_renderer("mathml", (_inline, None), (_block, None))
    return {"parallel_read_safe": True}
