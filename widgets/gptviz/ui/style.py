"""The colours that every picture shares, and the Picture, which all drawing functions return.

The colours suit both JupyterLab's light theme and its dark one.
"""

from collections.abc import Iterable
from pathlib import Path

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
RED = "#d55e00"
PINK = "#cc79a7"
SKY = "#56b4e9"
GREY = "#8c8c8c"
INK = "#010203"  # A plot's text. `plot` replaces it with the page's own text colour.
SIGNED = "RdBu_r"  # matplotlib's colour map for numbers on both sides of 0.

# What each colour means, here and in the chapters' figures.
QUERY = ORANGE
KEY = SKY
VALUE = GREEN
PROBABILITY = BLUE  # Attention weights and probabilities: what comes out of a softmax.
SCORE = "#a6805b"  # Attention scores and logits: what goes into one.
VECTOR = "#8a6fdf"  # A token's vector, anywhere on its way through the model.
PARAMETER = PINK
GRADIENT = "#b5b800"

# In inches. A plot this wide can be read on a phone, and two stand side by side in a notebook.
NARROW = 4.0
# Draws lines from queries to keys, for both the explorer and the lab of heads.
ATTENTION_LINES_SCRIPT = Path(__file__).with_name("attention_lines.js")


class Picture:
    """A fragment of HTML that a notebook can show, and plain text for where it cannot.

    Adding two pictures gives one that shows both.
    """

    def __init__(self, html: str, text: str) -> None:
        self.html = html
        self.text = text

    def __add__(self, other: "Picture") -> "Picture":
        return join_pictures([self, other])

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return self.html


def join_pictures(pictures: Iterable[Picture]) -> Picture:
    """Return one picture that shows these in order."""
    pictures = list(pictures)
    html = "".join(picture.html for picture in pictures)
    return Picture(html, "\n".join(picture.text for picture in pictures))


def script(*files: Path) -> str:
    """Return JavaScript files as one module: a widget's script is inline, and cannot import."""
    return "\n".join(file.read_text(encoding="utf-8") for file in files)
