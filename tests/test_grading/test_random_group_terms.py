"""Random terms of group work, while the groups change, the clocks change and old records turn up.

The model shares no code with the grader. It counts late days on a list of dates, and needs no time
zone: every time that it knows is what the clock on the classroom's wall showed.
"""

import shutil
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, initialize, invariant, precondition, rule

from state_machines import TermMachine, play_terms
from terms import ALL, THREE, TWO, WRITTEN, worked

WEEKS = {TWO: "Week 2", THREE: "Week 3"}
POINTS = {TWO: [1, 3, 3], THREE: [1, 2, 3]}
STUDENTS = ["ann", "bo", "cy", "di", "ed"]
# A zone, and the day before its clocks change.
EVES = [
    ("America/New_York", "2026-10-31"),
    ("America/New_York", "2026-03-07"),
    ("Europe/Berlin", "2026-10-24"),
    ("Australia/Sydney", "2026-10-03"),
]
SHARE_PER_DAY = 0.1
ROUNDING = 0.0051  # grades.csv has two decimals.


@dataclass(frozen=True)
class Work:
    submitter: str
    time: datetime
    wrong: frozenset  # The exercises whose answers are.
    text: str  # The written answer, which is unique.


@dataclass(frozen=True)
class Expected:
    auto_score: int
    days_late: int
    mark: float | None  # On the written answer that counts.


@dataclass
class Week:
    """The model of one assignment."""

    chapter: str
    due: datetime
    groups: dict | None = None  # Each student's group, once the week has been graded.
    works: list = field(default_factory=list)
    marks: dict = field(default_factory=dict)  # By the text of the answer.
    extensions: dict = field(default_factory=dict)  # In days, by student.

    def members(self, student):
        group = self.groups[student]
        if not group:
            return [student]
        return [member for member in STUDENTS if self.groups[member] == group]

    def counting(self, student):
        works = [work for work in self.works if work.submitter in self.members(student)]
        return max(works, key=lambda work: work.time, default=None)

    def days_late(self, student):
        extension = max(self.extensions.get(member, 0) for member in self.members(student))
        deadlines = [self.due + timedelta(days=extension + day) for day in range(30)]
        missed = [deadline for deadline in deadlines if self.counting(student).time > deadline]
        return len(missed)

    def expected(self, student):
        """None if nobody in the student's group has handed in."""
        work = self.counting(student)
        if work is None:
            return None
        exercises = zip(ALL[self.chapter], POINTS[self.chapter], strict=True)
        auto_score = sum(points for name, points in exercises if name not in work.wrong)
        return Expected(auto_score, self.days_late(student), self.marks.get(work.text))


@dataclass(frozen=True)
class Submission:
    days: int  # After the due date,
    minutes: int  # and then this long. Near midnight, an hour's error changes the day.
    are_wrong: tuple  # For each of a chapter's three exercises.


@dataclass(frozen=True)
class Download:
    path: Path
    chapter: str
    works: list


chapters = st.sampled_from(list(WEEKS))
students = st.sampled_from(STUDENTS)
groupings = st.permutations(["A", "A", "B", "B", ""])  # Two pairs, and one who works alone.
are_wrong = st.sampled_from([False, False, True])
submissions = st.builds(
    Submission,
    days=st.integers(-1, 4),
    minutes=st.sampled_from([-40, 20]),
    are_wrong=st.tuples(are_wrong, are_wrong, are_wrong),
)
submissions_by_student = st.dictionaries(students, submissions, min_size=1, max_size=3)
are_named = st.sampled_from([True, True, False])  # Whether `grade` is given --assignment.


class RandomGroupTerm(TermMachine):
    downloads = Bundle("downloads")
    backups = Bundle("backups")

    def __init__(self, template, zone, due):
        super().__init__(template)
        self.zone = ZoneInfo(zone)
        self.weeks = {chapter: Week(chapter, due) for chapter in WEEKS}
        self.groups_today = {}
        self.numbers = count(1)
        # From the last `grade`: each row of grades.csv, with what the model then expected.
        self.outcomes = []

    # What students, markers and the instructor do.

    @initialize(
        target=downloads,
        groups=groupings,
        chapter=chapters,
        submitted=submissions_by_student,
        is_named=are_named,
    )
    def begin_term(self, groups, chapter, submitted, is_named):
        self.change_groups(groups)
        return self.hand_in(chapter, submitted, is_named)

    @rule(target=downloads, chapter=chapters, submitted=submissions_by_student, is_named=are_named)
    def hand_in(self, chapter, submitted, is_named):
        works = [self.make_work(chapter, student, submitted[student]) for student in submitted]
        files = {}
        for work in works:
            folder = f"{work.submitter}/{chapter}"
            in_utc = work.time.replace(tzinfo=self.zone).astimezone(UTC)
            files[f"{folder}/{chapter}.ipynb"] = worked(chapter, work.wrong, work.text)
            files[f"{folder}/timestamp.txt"] = f"{in_utc:%Y-%m-%d %H:%M:%S} UTC"
        download = Download(self.term.download(files), chapter, works)
        self.grade_a_download(download, is_named)
        return download

    @rule(download=downloads, is_named=are_named)
    def grade_a_download(self, download, is_named):
        week = self.weeks[download.chapter]
        week.groups = week.groups or self.groups_today
        week.works += download.works
        assignment = WEEKS[download.chapter] if is_named else None
        self.grade(download.path, self.roster(), assignment=assignment)

    @rule(groups=groupings)
    def change_groups(self, groups):
        self.groups_today = dict(zip(STUDENTS, groups, strict=True))

    @precondition(lambda self: self.graded_chapters())
    @rule(data=st.data())
    def regroup(self, data):
        chapter = data.draw(st.sampled_from(self.graded_chapters()))
        self.weeks[chapter].groups = self.groups_today
        self.grade(None, self.roster(), assignment=WEEKS[chapter], regroup=True)

    @rule(chapter=chapters, student=students, days=st.integers(1, 3))
    def extend(self, chapter, student, days):
        extensions = self.weeks[chapter].extensions
        if student not in extensions:
            extensions[student] = days
            heading = f'assignments."{WEEKS[chapter]}".extensions'
            self.term.declare(under=heading, line=f"{student} = {days}")

    @precondition(lambda self: self.unmarked())
    @rule(data=st.data(), mark=st.sampled_from([0.5, 1, 2]))
    def mark(self, data, mark):
        """A whole group's copies are marked alike, as from a sheet."""
        chapter, student = data.draw(st.sampled_from(self.unmarked()))
        week = self.weeks[chapter]
        week.marks[week.counting(student).text] = mark
        for member in week.members(student):
            self.term.mark(member, mark, WRITTEN[chapter], chapter)
        self.grade()

    @rule(target=backups)
    def back_up(self):
        backup = self.term.folder / f"backup-{next(self.numbers)}"
        shutil.copytree(self.term.course, backup)
        return backup

    @rule(
        backup=backups,
        data=st.data(),
        part=st.sampled_from(
            ["a record", "the records", "the records and the state", "the gradebook"]
        ),
    )
    def restore_an_older_copy(self, backup, data, part):
        records = sorted(backup.glob("records/*/*.json"))
        if part == "a record":
            paths = [data.draw(st.sampled_from(records))]
        elif part == "the records":
            paths = records
        elif part == "the records and the state":
            paths = [*records, backup / "records" / "course.json"]
        else:
            paths = [backup / "gradebook.db"]
        for path in paths:
            shutil.copyfile(path, self.term.course / path.relative_to(backup))
        self.grade()

    # What must hold of each `grade`.

    @invariant()
    def the_groups_newest_work_counts(self):
        for row, expected in self.outcomes:
            if expected is None:
                assert row["status"] == "missing", row
            else:
                assert row["auto_score"] == str(expected.auto_score), row
                assert row["days_late"] == str(expected.days_late or ""), row

    @invariant()
    def totals_have_the_mark_and_the_penalty(self):
        for row, expected in self.outcomes:
            if expected is None:
                continue
            if expected.mark is None:
                # A mark on an earlier answer may be showing, but only with a flag.
                assert row["total"] == "" or "since it was marked" in row["notes"], row
            else:
                share_kept = 1 - SHARE_PER_DAY * expected.days_late
                total = (expected.auto_score + expected.mark) * share_kept
                assert abs(float(row["total"]) - total) < ROUNDING, row

    def end_term(self):
        self.grade()
        self.the_groups_newest_work_counts()
        self.totals_have_the_mark_and_the_penalty()

    # The steps that the rules share.

    def grade(self, *arguments, **options):
        self.term.grade(*arguments, **options)
        self.outcomes = []
        for chapter in self.graded_chapters():
            rows, week = self.term.rows(chapter), self.weeks[chapter]
            self.outcomes += [(rows[student], week.expected(student)) for student in STUDENTS]

    def make_work(self, chapter, student, submission):
        number = next(self.numbers)  # As seconds, it keeps any two times apart.
        delay = timedelta(days=submission.days, minutes=submission.minutes, seconds=number)
        exercises = zip(ALL[chapter], submission.are_wrong, strict=True)
        wrong = frozenset(name for name, is_wrong in exercises if is_wrong)
        return Work(student, self.weeks[chapter].due + delay, wrong, f"Answer {number}.")

    def graded_chapters(self):
        return [chapter for chapter, week in self.weeks.items() if week.groups]

    def unmarked(self):
        """Each chapter and student whose written answer has no mark yet."""
        unmarked = []
        for chapter in self.graded_chapters():
            for student in STUDENTS:
                expected = self.weeks[chapter].expected(student)
                if expected and expected.mark is None:
                    unmarked.append((chapter, student))
        return unmarked

    def roster(self):
        rows = [f"{student},{group}\n" for student, group in self.groups_today.items()]
        return "username,group\n" + "".join(rows)


def play(template, seed, terms):
    zone, eve = EVES[seed % len(EVES)]
    due = datetime.fromisoformat(f"{eve} 23:59")
    template.set_zone(zone)
    template.declare(under="late", line=f"share_per_day = {SHARE_PER_DAY}")
    for chapter, name in WEEKS.items():
        template.release(chapter, name, str(due))
        template.declare(under=f'assignments."{name}"', line="groups = true")
    play_terms(lambda: RandomGroupTerm(template, zone, due), seed, terms, steps=32)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.lengthy
def test_random_terms_of_group_work(term, seed):
    play(term, seed, terms=1)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4, 15))
def test_many_random_terms_of_group_work(term, seed):
    play(term, seed, terms=4)
