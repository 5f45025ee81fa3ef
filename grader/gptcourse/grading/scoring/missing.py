"""Who has not handed in a chapter that the class has handed in."""

from collections.abc import Iterable

from gptcourse.grading.scoring.grade import ClassGrades, Grade, group_by_person
from gptcourse.grading.scoring.layout import ChapterLayout
from gptcourse.grading.students.people import Person


def find_missing_grades(
    class_grades: ClassGrades, enrolled: Iterable[Person], expected: dict[str, ChapterLayout]
) -> list[Grade]:
    """Return an empty grade for each expected chapter that an enrolled person has not handed in.

    `expected` has the layouts of those chapters, by name. Nobody is missing who has been removed
    from the gradebook, or who has sent an unreadable file that may be the chapter.
    """
    grades_by_person = group_by_person(class_grades.grades)
    missing = []
    for person in dict.fromkeys(enrolled):
        if person in class_grades.removed:
            continue
        grades = grades_by_person.get(person, {})
        for chapter, layout in expected.items():
            if chapter not in grades and not may_be_in_unreadable_file(chapter, grades):
                missing.append(Grade(person, chapter, layout))
    return missing


def may_be_in_unreadable_file(chapter: str, grades: dict[str, Grade]) -> bool:
    """Return whether a person has sent a file of no known chapter that may be this chapter.

    `grades` are the person's, by chapter. Such a file may be any chapter that its download was
    for, or any chapter at all if that is not known.
    """
    unidentified = grades.get("")
    if unidentified is None:
        return False
    return any(
        not attempt.chapters or chapter in attempt.chapters for attempt in unidentified.attempts
    )
