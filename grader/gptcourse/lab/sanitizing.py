"""What "Sanitize HTML output" does when a notebook is exported.

nbconvert's own filter turns plots, folds, pictures and even headings into their source. This
keeps them, and still lets nothing through that could run.
"""

import re

import nh3

SVG_TAGS = "svg g defs path use rect line circle polygon polyline text tspan image clipPath"
SVG_ATTRIBUTES = (
    "d x y x1 x2 y1 y2 cx cy r points width height viewBox transform clip-path role "
    "preserveAspectRatio"
)
STYLE_PROPERTIES = (
    "background border border-collapse border-left border-radius border-top color cursor "
    "display fill fill-opacity flex-wrap font font-family font-size font-style font-weight gap "
    "grid-template-columns height line-height margin max-width opacity overflow-x "
    "padding stroke stroke-dasharray stroke-dashoffset stroke-linecap stroke-linejoin "
    "stroke-opacity stroke-width table-layout text-align text-anchor vertical-align white-space "
    "image-rendering"
)
# A backslash could spell `url(` with CSS escapes.
STYLE_THAT_FETCHES = re.compile(r"(?i)url\(|image-set\(|\\")


def clean_html(html: str | bytes) -> str:
    """Return the HTML without anything that could run. config/everyone names this filter."""
    svg_attributes = {tag: {*SVG_ATTRIBUTES.split(), "href"} for tag in SVG_TAGS.split()}
    return nh3.clean(
        html.decode() if isinstance(html, bytes) else str(html),
        tags=nh3.ALLOWED_TAGS | svg_attributes.keys(),
        attributes=nh3.ALLOWED_ATTRIBUTES | svg_attributes | {"*": {"class", "id", "style"}},
        attribute_filter=_filter_attribute,
        url_schemes={"data", "http", "https", "mailto"},
        filter_style_properties=set(STYLE_PROPERTIES.split()),
    )


def _filter_attribute(tag: str, attribute: str, value: str) -> str | None:
    """Return an attribute's value if it is safe, and None to have nh3 drop the attribute.

    A drawing or a style may fetch nothing, and a `data:` address may be a picture but not a link.
    """
    if tag == "use" and attribute == "href":
        is_safe = value.startswith("#")
    elif tag == "image" and attribute == "href":
        is_safe = value.startswith("data:image/")
    elif attribute == "style" and STYLE_THAT_FETCHES.search(value):
        is_safe = False
    else:
        is_data_address = "".join(value.split()).lower().startswith("data:")
        is_safe = tag == "img" or not is_data_address
    return value if is_safe else None
