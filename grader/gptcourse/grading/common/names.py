"""Comparing people's names and ids, which different systems spell differently."""

import re
import unicodedata

# A whole number as a spreadsheet may have rewritten it: 0123, ="0123", 1,234 or 123.0.
SPREADSHEET_NUMBER = re.compile(
    r'(?:=")?(?P<digits>\d+|[1-9]\d{0,2}(?:[, ]\d{3})+)(?:[.,]0{1,2})?"?'
)


def normalize(text: str) -> str:
    """Return the letters and digits alone, without case or accents: "Zoë O'Neil" -> "zoeoneil"."""
    decomposed = unicodedata.normalize("NFKD", text).casefold()
    return "".join(character for character in decomposed if character.isalnum())


def words(name: str) -> list[str]:
    """Return the normalized words of a name: "Doe, Mary_Jane" -> ["doe", "mary", "jane"]."""
    normalized = [normalize(word) for word in re.split(r"[\s,_]+", name)]
    return [word for word in normalized if word]


def normalize_name(name: str) -> str:
    """Return a person's name in a form to compare: "Doe, Jane" and "Jane Doe" -> "janedoe".

    "Doe Jane" has no comma and gives "doejane", since that may be somebody else.
    """
    last, _, first = name.partition(",")
    return normalize(first + last)


def rotations(name: str) -> set[str]:
    """Return a name run together, starting at each word: "Jane Doe" -> {"janedoe", "doejane"}.

    So "Last, First", "First Last" and Canvas's "lastfirst" all have a rotation in common.
    """
    parts = words(name)
    return {"".join(parts[start:] + parts[:start]) for start in range(len(parts))}


def share_a_word(one: str, other: str) -> bool:
    """Return whether two names have a word in common, other than an initial.

    Two names of one person usually do, after a marriage or a shortening.
    """
    shared = set(words(one)) & set(words(other))
    return any(len(word) > 1 for word in shared)


def may_be_one(one: str, other: str) -> bool:
    """Return whether two names may be one person's, even if one is run together, as "doejane"."""
    return share_a_word(one, other) or _is_made_from(one, other) or _is_made_from(other, one)


def _is_made_from(run_together: str, name: str) -> bool:
    """Return whether a name without spaces begins or ends with a word of another name."""
    if " " in run_together:
        return False
    letters = normalize(run_together)
    whole_words = tuple(word for word in words(name) if len(word) > 1)
    return letters.startswith(whole_words) or letters.endswith(whole_words)


def normalize_id(cell: str) -> str:
    """Return an id in a form to compare: "0123", "123.0" and Brightspace's "#123" -> "123"."""
    text = unicodedata.normalize("NFKC", cell).strip().lstrip("#'").casefold()
    if match := SPREADSHEET_NUMBER.fullmatch(text):
        return re.sub(r"\D", "", match["digits"]).lstrip("0") or "0"
    return text
