"""Checking the site's public address, as given to `site --url`."""

import re
from urllib.parse import quote, urlsplit

from gptref import CourseError

HOST_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?")
LOGIN = re.compile(r"(\w+://)?[^/]*@")
THIS_COMPUTER = ("localhost", "127.0.0.1")
EXAMPLE = "https://example.org/gptcourse/"


def parse_address(text: str) -> str:
    """Return an address that ends in a slash, or raise CourseError.

    It goes into a Python string, a shell command and a web page. So any character that means
    something in one of those is percent-encoded, as a browser would encode it.
    """
    text = text.strip()
    if LOGIN.match(text):  # This comes first, since the other messages repeat the address.
        raise CourseError("--url cannot hold a user name or a password: every chapter shows it.")
    try:
        parts = urlsplit(text)
        host = (parts.hostname or "").encode("idna").decode("ascii")
        port = "" if parts.port is None else f":{parts.port}"
    except ValueError:
        raise _refusal(text, "its host name or its port is not valid") from None

    if not text.isprintable():
        raise _refusal(text, "it has a line break or an invisible character in it")
    if parts.scheme not in ("http", "https"):
        raise _refusal(text, "it does not begin with https://")
    if not HOST_NAME.fullmatch(host):
        raise _refusal(text, "its host name is not valid")
    if parts.scheme == "http" and host not in THIS_COMPUTER:
        raise _refusal(text, "learners install code from it, and pip does that only over https")
    if "?" in text or "#" in text:
        raise _refusal(text, "it has a ? or a #, so the name of a file cannot be added to it")

    folder = parts.path.removesuffix("/index.html").rstrip("/")
    if folder.endswith(".html"):
        raise _refusal(text, "it is the address of one page")
    return f"{parts.scheme}://{host}{port}{quote(folder, safe='/%')}/"


def _refusal(text: str, reason: str) -> CourseError:
    return CourseError(
        f"Cannot use --url {text!r}: {reason}. Give the address at which readers will find the "
        f"site's front page, such as {EXAMPLE}"
    )
