"""Random terms of group work, while the groups change, the clocks change and old records turn up.

The model shares no code with the grader. It counts late days on a list of dates, and needs no time
zone: every time that it knows is what the clock on the classroom's wall showed.
"""

import random
import shutil
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from terms import ALL, THREE, TWO, WRITTEN, worked

pytestmark = pytest.mark.heavy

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


@dataclass(frozen=True)
class Work:
    sender: str
    time: datetime
    wrong: frozenset
    text: str


@dataclass
class Week:
    due: datetime
    groups: dict = None  # Each student's group, once the week has been graded.
    works: list = field(default_factory=list)
    marks: dict = field(default_factory=dict)  # By the text of the answer, which is unique.
    extensions: dict = field(default_factory=dict)

    def members(self, student):
        group = self.groups[student]
        return [each for each in STUDENTS if self.groups[each] == group] if group else [student]

    def counting(self, student):
        own = [work for work in self.works if work.sender in self.members(student)]
        return max(own, key=lambda work: work.time, default=None)

    def days_late(self, student):
        extension = max(self.extensions.get(each, 0) for each in self.members(student))
        time = self.counting(student).time
        deadlines = [self.due + timedelta(days=extension + day) for day in range(30)]
        return sum(time > deadline for deadline in deadlines)


class Play:
    def __init__(self, term, seed):
        self.term, self.chance = term, random.Random(seed)
        zone, eve = EVES[seed % len(EVES)]
        self.zone, due = ZoneInfo(zone), datetime.fromisoformat(f"{eve} 23:59")
        self.weeks = {chapter: Week(due) for chapter in WEEKS}
        self.downloads, self.copies, self.count = [], [], 0
        term.set_zone(zone)
        term.declare(under="late", line=f"share_per_day = {SHARE_PER_DAY}")
        for chapter, name in WEEKS.items():
            term.release(chapter, name, str(due))
            term.declare(under=f'assignments."{name}"', line="groups = true")
        self.change_groups()

    def change_groups(self):
        self.today = dict(zip(STUDENTS, self.chance.sample([*"AABB", ""], 5), strict=True))

    def roster(self):
        return "username,group\n" + "".join(f"{who},{g}\n" for who, g in self.today.items())

    def hand_in(self):
        """Always within an hour of midnight, where an hour's error changes the day."""
        chance, chapter = self.chance, self.chance.choice(list(WEEKS))
        files, works = {}, []
        for student in chance.sample(STUDENTS, chance.randint(1, 3)):
            self.count += 1
            offset = timedelta(days=chance.randint(-1, 4), minutes=chance.choice([-40, 20]))
            time = self.weeks[chapter].due + offset + timedelta(seconds=self.count)
            wrong = frozenset(name for name in ALL[chapter] if chance.random() < 0.3)
            work = Work(student, time, wrong, f"Answer {self.count}.")
            folder = f"{student}/{chapter}"
            files[f"{folder}/{chapter}.ipynb"] = worked(chapter, wrong, work.text)
            in_utc = time.replace(tzinfo=self.zone).astimezone(ZoneInfo("UTC"))
            files[f"{folder}/timestamp.txt"] = f"{in_utc:%Y-%m-%d %H:%M:%S} UTC"
            works.append(work)
        self.downloads.append((self.term.download(files), chapter, works))
        self.grade(*self.downloads[-1])

    def grade_an_old_download(self):
        self.grade(*self.chance.choice(self.downloads))

    def regroup(self):
        _, chapter, _ = self.chance.choice(self.downloads)
        self.weeks[chapter].groups = dict(self.today)
        self.term.grade(None, self.roster(), assignment=WEEKS[chapter], regroup=True)
        self.check()

    def grade(self, download, chapter, works):
        week = self.weeks[chapter]
        week.groups = week.groups or dict(self.today)
        week.works += works
        name = self.chance.choice([WEEKS[chapter], WEEKS[chapter], None])
        self.term.grade(download, self.roster(), assignment=name)
        self.check()

    def extend(self):
        chapter, student = self.chance.choice(list(WEEKS)), self.chance.choice(STUDENTS)
        if student not in self.weeks[chapter].extensions:
            days = self.weeks[chapter].extensions[student] = self.chance.randint(1, 3)
            heading = f'assignments."{WEEKS[chapter]}".extensions'
            self.term.declare(under=heading, line=f"{student} = {days}")

    def mark(self):
        """A whole group's copies are marked alike, as from a sheet."""
        _, chapter, works = self.chance.choice(self.downloads)
        week, student = self.weeks[chapter], self.chance.choice(works).sender
        text = week.counting(student).text
        if text not in week.marks:
            week.marks[text] = self.chance.choice([0.5, 1, 2])
            for member in week.members(student):
                self.term.mark(member, week.marks[text], WRITTEN[chapter], chapter)
            self.term.grade()
            self.check()

    def back_up(self):
        self.copies.append(self.term.folder / f"backup-{len(self.copies)}")
        shutil.copytree(self.term.course, self.copies[-1])

    def restore_an_older_copy(self):
        """Of one record, of all of them, or of the gradebook."""
        if self.copies:
            backup = self.chance.choice(self.copies)
            records = sorted(backup.glob("records/*/*.json"))
            choices = [[self.chance.choice(records)], records, [backup / "gradebook.db"]]
            choices.append([*records, backup / "records" / "course.json"])
            for path in self.chance.choice(choices):
                shutil.copyfile(path, self.term.course / path.relative_to(backup))
            self.term.grade()
            self.check()

    def check(self):
        for chapter, week in self.weeks.items():
            rows = self.term.rows(chapter)
            for student in STUDENTS if week.groups else ():
                row, work = rows[student], week.counting(student)
                if work is None:
                    assert row["status"] == "missing", row
                    continue
                pairs = zip(ALL[chapter], POINTS[chapter], strict=True)
                automatic = sum(points for name, points in pairs if name not in work.wrong)
                days = week.days_late(student)
                assert (row["auto_score"], row["days_late"]) == (str(automatic), str(days or ""))
                if work.text in week.marks:
                    total = (automatic + week.marks[work.text]) * (1 - SHARE_PER_DAY * days)
                    assert abs(float(row["total"]) - total) < 0.0051, row
                else:  # A mark on an earlier answer may be showing, but only with a flag.
                    assert row["total"] == "" or "since it was marked" in row["notes"], row


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[] if seed < 4 else pytest.mark.slow) for seed in range(48)]
)
def test_a_random_term_of_group_work(term, seed):
    play = Play(term, seed)
    play.hand_in()
    steps = [play.hand_in] * 4 + [play.mark] * 4 + [play.grade_an_old_download, play.regroup]
    steps += [play.change_groups, play.extend, play.back_up, play.restore_an_older_copy] * 2
    for _ in range(36):
        play.chance.choice(steps)()
    play.hand_in()
