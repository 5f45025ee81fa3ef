"""The page "Get the course", whose text is in page.md."""

from pathlib import Path

from jinja2 import StrictUndefined, Template

from gptcourse.authoring.site.downloads.packing import FOLDER, ZIP_NAME, Downloads

# Every chapter that has been downloaded tells pip to look for the wheel's link on start.html. So
# the page has to keep this name, and that link.
PAGE_NAME = "start.md"


def render_page(downloads: Downloads, has_address: bool) -> tuple[str, bytes]:
    """Return the path and the content of the page. All its links to the downloads are relative."""
    text = Path(__file__).with_name("page.md").read_text("utf-8")
    page = Template(text, undefined=StrictUndefined, trim_blocks=True).render(
        folder=FOLDER,
        zip_name=ZIP_NAME,
        zip_megabytes=round(len(downloads.course_zip) / 1e6),
        wheel_name=downloads.wheel_name,
        chapters=list(downloads.chapters),
        has_address=has_address,
    )
    return PAGE_NAME, f"{page}\n".encode()
