"""What "Sanitize HTML output" does when a notebook is exported.

nbconvert's own filter turns plots, folds, pictures and even headings into their source. This
keeps them, and still lets nothing through that could run.
"""

import re

import nh3

DRAWING = "svg g defs path use rect line circle polygon polyline text tspan image clipPath"
GEOMETRY = (
    "d x y x1 x2 y1 y2 cx cy r points width height viewBox transform clip-path role "
    "preserveAspectRatio"
)
LOOKS = (
    "background border border-collapse border-left border-radius border-top color cursor "
    "display fill fill-opacity flex-wrap font font-family font-size font-style font-weight gap "
    "grid-template-columns height line-height margin max-width opacity overflow-x "
    "padding stroke stroke-dasharray stroke-dashoffset stroke-linecap stroke-linejoin "
    "stroke-opacity stroke-width table-layout text-align text-anchor vertical-align white-space "
    "image-rendering"
)


def _kept(tag: str, attribute: str, value: str) -> str | None:
    """Data may be a picture but not a link, and a drawing or a style may fetch nothing."""
    is_data = "".join(value.split()).lower().startswith("data:")
    if attribute == "href" and tag in ("use", "image"):
        return value if value.startswith("#" if tag == "use" else "data:image/") else None
    if attribute == "style" and re.search(r"(?i)url\(|image-set\(|\\", value):
        return None
    return None if is_data and tag != "img" else value


def clean_html(html: str | bytes) -> str:
    attributes = {tag: {*GEOMETRY.split(), "href"} for tag in DRAWING.split()}
    return nh3.clean(
        html.decode() if isinstance(html, bytes) else str(html),
        tags=nh3.ALLOWED_TAGS | attributes.keys(),
        attributes=nh3.ALLOWED_ATTRIBUTES | attributes | {"*": {"class", "id", "style"}},
        attribute_filter=_kept,
        url_schemes={"data", "http", "https", "mailto"},
        filter_style_properties=set(LOOKS.split()),
    )
