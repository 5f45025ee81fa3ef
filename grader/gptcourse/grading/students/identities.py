"""The names and ids by which an `Identity` can be matched with another."""

from gptcourse.grading.common.names import normalize_name
from gptcourse.grading.ledger.records import Identity

# A participant's id holds for one assignment only, and "anonym" is the word that comes before it.
MOODLES_OWN_IDS = ("participant", "anonym")


def name_of(identity: Identity) -> str:
    """Return an identity's name. A folder has none, but its label may be its student's name."""
    if identity.source == "folder":
        return identity.label
    return identity.name


def comparable_name(identity: Identity) -> str:
    """Return an identity's name in a form to compare: "Doe, Jane" -> "janedoe"."""
    return normalize_name(name_of(identity))


def comparable_ids(identity: Identity) -> set[str]:
    """Return an identity's ids, of whatever kind. "jdoe@uni.edu" also counts as "jdoe"."""
    ids = {value for kind, value in identity.ids.items() if kind not in MOODLES_OWN_IDS}
    return ids | {value.partition("@")[0] for value in ids}


def label_with_id(identity: Identity) -> str:
    """Return the label that an identity gets if another person has its own: "Jane Doe (102)"."""
    if participant := identity.ids.get("participant"):
        return f"{identity.label} ({participant})"
    first_id = next(iter(identity.ids.values()), identity.key)
    return f"{identity.label} ({first_id})"


def has_a_row(identities: list[Identity]) -> bool:
    """Return whether any of these is a row of a roster or an LMS's file."""
    return any(identity.sheet for identity in identities)
