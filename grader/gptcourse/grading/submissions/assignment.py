"""Which assignment a download is for. Where that is not plain, `grade` stops and asks."""

from pathlib import Path

from gptcourse.grading.config import Assignment, Settings, toml_string
from gptref import CourseError


def only_assignment(source: Path, worked: set[str], settings: Settings) -> Assignment | None:
    """The declared assignment that all of a download's worked chapters belong to.

    None if they belong to no declared assignment.
    """
    found = {each.name: each for each in map(settings.assignment_of, sorted(worked))}
    assignments = list(found.values())
    if not any(each.is_declared for each in assignments):
        return None
    if len(assignments) > 1:
        choices = " or ".join(f"--assignment {toml_string(each.name)}" for each in assignments)
        raise CourseError(
            f"{source} holds work for {len(assignments)} assignments, so nothing was graded: an "
            f"old chapter that came along could replace a grade. Say which this download is for, "
            f"with {choices}."
        )
    return assignments[0]
