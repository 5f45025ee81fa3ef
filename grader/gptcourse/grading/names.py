"""Comparing people's names and ids, as different systems spell them."""

import hashlib
import re
import unicodedata


def plain(text: str) -> str:
    """Letters and digits alone, without case or accents."""
    return "".join(c for c in unicodedata.normalize("NFKD", text).casefold() if c.isalnum())


def words(name: str) -> list[str]:
    return [word for word in map(plain, re.split(r"[\s,_]+", name)) if word]


def spoken(name: str) -> str:
    """The same for "Doe, Jane" and "Jane Doe", but not for "Doe Jane", who may be another."""
    last, _, first = name.partition(",")
    return plain(first + last)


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
        len(word) > 1 and (plain(joined).startswith(word) or plain(joined).endswith(word))
        for joined, parted in [(one, other), (other, one)]
        if " " not in joined
        for word in words(parted)
    )


def as_id(cell: str) -> str:
    """An id, whatever a spreadsheet has done to it: 0123, 123.0 and Brightspace's #123 are one."""
    text = unicodedata.normalize("NFKC", cell).strip().lstrip("#'").casefold()
    if match := re.fullmatch(r'(?:=")?(\d+|[1-9]\d{0,2}(?:[, ]\d{3})+)(?:[.,]0{1,2})?"?', text):
        return re.sub(r"\D", "", match[1]).lstrip("0") or "0"
    return text


def student_id(student: str) -> str:
    """A student's name in the gradebook, which is also a folder name and a glob pattern."""
    safe = re.sub(r"""[<>:"'/\\|?*\[\]{}&\x00-\x1f]|^[. ]|[. ]$""", "_", student)[:60]
    if safe == student and student:
        return student
    return f"{safe}-{hashlib.sha256(student.encode()).hexdigest()[:6]}"
