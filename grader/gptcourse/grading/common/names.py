"""Comparing people's names and ids, as different systems spell them."""

import hashlib
import os
import re
import unicodedata

# Windows takes these for devices, in any case and with any extension.
DEVICE_NAME = re.compile(
    r"(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[0-9¹²³]) *(\..*)?", re.IGNORECASE
)


def normalize(text: str) -> str:
    """Letters and digits alone, without case or accents."""
    return "".join(c for c in unicodedata.normalize("NFKD", text).casefold() if c.isalnum())


def words(name: str) -> list[str]:
    return [word for word in map(normalize, re.split(r"[\s,_]+", name)) if word]


def normalize_name(name: str) -> str:
    """The same for "Doe, Jane" and "Jane Doe", but not for "Doe Jane", who may be another."""
    last, _, first = name.partition(",")
    return normalize(first + last)


def rotations(name: str) -> set[str]:
    """Among them are "Last, First", "First Last" and Canvas's "lastfirst"."""
    parts = words(name)
    return {"".join(parts[i:] + parts[:i]) for i in range(len(parts))}


def share_a_word(one: str, other: str) -> bool:
    """As two names of one person do, after a marriage or a shortening."""
    return any(len(word) > 1 for word in {*words(one)} & {*words(other)})


def may_be_one(one: str, other: str) -> bool:
    """Likewise, where one of the names may have been run together."""
    return share_a_word(one, other) or any(
        len(word) > 1 and (normalize(joined).startswith(word) or normalize(joined).endswith(word))
        for joined, parted in [(one, other), (other, one)]
        if " " not in joined
        for word in words(parted)
    )


def normalize_id(cell: str) -> str:
    """An id, whatever a spreadsheet has done to it: 0123, 123.0 and Brightspace's #123 are one."""
    text = unicodedata.normalize("NFKC", cell).strip().lstrip("#'").casefold()
    if match := re.fullmatch(r'(?:=")?(\d+|[1-9]\d{0,2}(?:[, ]\d{3})+)(?:[.,]0{1,2})?"?', text):
        return re.sub(r"\D", "", match[1]).lstrip("0") or "0"
    return text


def student_id(student: str) -> str:
    """A student's name without what is special in a path or a glob pattern.

    Courses of format 1 have their marks under exactly this, so it must not change.
    """
    safe = re.sub(r"""[<>:"'/\\|?*\[\]{}&\x00-\x1f]|^[. ]|[. ]$""", "_", student)[:60]
    if safe == student and student:
        return student
    return f"{safe}-{_short_digest(student)}"


def usable_filename(name: str) -> str:
    """The name itself, unless Windows reserves it or this machine's locale cannot spell it."""
    usable = f"_{name}" if DEVICE_NAME.fullmatch(name) else name
    if not is_encodable(usable):
        usable = "".join(letter if letter.isascii() else "_" for letter in usable)
    if usable == name:
        return name
    return f"{usable}-{_short_digest(name)}"


def is_encodable(name: str) -> bool:
    try:
        os.fsencode(name)
    except UnicodeEncodeError:
        return False
    return True


def _short_digest(name: str) -> str:
    """Keeps apart two names that have been made safe in the same way."""
    return hashlib.sha256(name.encode()).hexdigest()[:6]
