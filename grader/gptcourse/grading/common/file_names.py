"""Turning a student's name into a name that is safe for a file or a folder on every system."""

import hashlib
import os
import re

# Windows takes these for devices, in any case and with any extension.
DEVICE_NAME = re.compile(
    r"(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[0-9¹²³]) *(\..*)?", re.IGNORECASE
)
# What is special in a path or a glob pattern, and a dot or a space at either end.
UNSAFE_CHARACTER = re.compile(r"""[<>:"'/\\|?*\[\]{}&\x00-\x1f]|^[. ]|[. ]$""")
LONGEST_STUDENT_ID = 60


def student_id(student: str) -> str:
    """Return a student's name without what is special in a path or a glob pattern.

    A name that had to be changed gets a digest: "O'Neil" becomes "O_Neil-" and six hex digits.
    Courses of format 1 have their marks under exactly this id, so it must not change.
    """
    safe = UNSAFE_CHARACTER.sub("_", student)[:LONGEST_STUDENT_ID]
    if student and safe == student:
        return student
    return f"{safe}-{_short_digest(student)}"


def usable_filename(name: str) -> str:
    """Return the name itself, unless Windows reserves it or the locale cannot encode it."""
    usable = name
    if DEVICE_NAME.fullmatch(name):
        usable = f"_{name}"
    if not is_encodable(usable):
        usable = "".join(letter if letter.isascii() else "_" for letter in usable)
    if usable == name:
        return name
    return f"{usable}-{_short_digest(name)}"


def is_encodable(name: str) -> bool:
    """Return whether a file can have this name under this machine's locale."""
    try:
        os.fsencode(name)
    except UnicodeEncodeError:
        return False
    return True


def _short_digest(name: str) -> str:
    """Return a suffix that keeps apart two names that have been made safe in the same way."""
    return hashlib.sha256(name.encode()).hexdigest()[:6]
