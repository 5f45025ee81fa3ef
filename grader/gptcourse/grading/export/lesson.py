"""lesson.html: how the class did, for the projector. It shows no student's name or code."""

from gptcourse.files import write_if_changed
from gptcourse.grading.course import Course
from gptcourse.grading.export.class_statistics import ChapterStatistics
from gptcourse.grading.public.views import render


def write_lesson(course: Course, statistics: list[ChapterStatistics]) -> None:
    """Write lesson.html, from the public part of each chapter's statistics."""
    page = render("lesson.html", chapters=[chapter.view for chapter in statistics])
    write_if_changed(course.folder / "lesson.html", page.encode(errors="replace"))
