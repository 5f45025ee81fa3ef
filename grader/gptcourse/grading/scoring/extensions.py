"""How much longer a person has than the due date.

An extension is either declared in course.toml, in days, or entered in nbgrader's gradebook.
"""

from dataclasses import dataclass
from datetime import timedelta

from gptcourse.grading.config import SETTINGS, Settings, toml_string
from gptcourse.grading.scoring.history import History, find_latest_entry
from gptcourse.grading.students.people import People, Person


@dataclass(frozen=True)
class DeclaredExtensions:
    """The extensions in course.toml."""

    days: dict[tuple[Person, str], float]  # By person and chapter.
    problems: list[str]  # One for each name that fits nobody, or more than one person.


def resolve_declared_extensions(people: People, settings: Settings) -> DeclaredExtensions:
    """Work out whom each extension in course.toml is for."""
    days_by_person = {}
    problems = []
    for assignment in settings.declared:
        for name, days in assignment.extensions.items():
            matches = people.find_by_name(name)
            if len(matches) == 1:
                for chapter in assignment.chapters:
                    days_by_person[matches[0], chapter] = days
            else:
                labels = ", ".join(person.label for person in matches) or "nobody yet"
                problems.append(
                    f"The extension for {toml_string(name)} in {SETTINGS} fits {labels}."
                )
    return DeclaredExtensions(days_by_person, problems)


def find_extension(history: History, declared: DeclaredExtensions, people: People) -> timedelta:
    """Return the longest extension, of either kind, that covers the attempt that counts.

    A group hands in one file, so an extension for any member covers them all.
    """
    lengths = []
    for member in people.credited_with(history.attempt):
        lengths.append(timedelta(days=declared.days.get((member, history.chapter), 0)))
        lengths.append(timedelta(seconds=find_nbgrader_extension(history, member) or 0))
    return max(lengths)


def find_nbgrader_extension(history: History, person: Person) -> float | None:
    """Return the seconds of extension that were last entered in nbgrader for a person, if any."""
    entry = find_latest_entry(history.entries_of_kind("extension"), person)
    return entry.value if entry else None
