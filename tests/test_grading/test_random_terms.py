"""Random terms, played against a small model of what each student has earned.

The model knows people as they really are, and shares no code with the ledger. The real `grade`
sees only downloads, sheets and the gradebook. Verdicts are canned, so no kernel runs.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    consumes,
    initialize,
    invariant,
    multiple,
    precondition,
    rule,
)

from gptcourse.grading.formgrader.gradebook import Gradebook
from state_machines import TermMachine, play_terms
from support import read_csv
from terms import ALL, THREE, TWO, WRITTEN, blank, save_rows, worked

WEEKS = {TWO: "Week 2", THREE: "Week 3"}
CELLS = {c: [*(f"check-{name}" for name in ALL[c]), WRITTEN[c]] for c in WEEKS}
POINTS = {TWO: [1, 3, 3, 2], THREE: [1, 2, 3, 2]}
# Two are namesakes, and two work as a pair in week 3.
NAMES = {101: "Wei Wang", 102: "Wei Wang", 103: "Nia Okafor", 104: "Bo Kim", 105: "Al Roe"}
PAIR = (104, 105)
SYSTEMS = ["canvas", "moodle", "blackboard"]
ROUNDING = 0.0051  # The files have two decimals.


def owner_of(user, chapter):
    """Whose work a user is graded on: their own, or their pair's."""
    return PAIR if chapter == THREE and user in PAIR else user


@dataclass(frozen=True)
class Work:
    number: int  # Later work has a larger one.
    kind: str  # "notebook", "blank" or "pdf".
    wrong: frozenset  # The exercises whose answers are.
    text: str | None  # The written answer.

    def answer(self, cell):
        """What a mark on a cell is given for."""
        if cell.startswith("written"):
            return self.text
        if self.kind == "blank":
            return "blank"
        return "wrong" if cell.removeprefix("check-") in self.wrong else "right"


@dataclass(frozen=True)
class Expected:
    total: float | None  # None if it is not known.
    is_stale: bool  # A mark is for another answer.
    maximum: float
    has_work: bool


@dataclass
class Model:
    points: dict  # By chapter, and then by cell.
    known: dict = field(default_factory=dict)  # The work that `grade` saw, by owner and chapter.
    # By owner, chapter and cell: a list of answers, each with the share that it was given.
    marks: dict = field(default_factory=dict)
    credit: dict = field(default_factory=dict)  # The share for a wrong answer, by exercise.

    def work(self, owner, chapter):
        """The newest notebook, though a blank one replaces no other."""
        notebooks = [work for work in self.known.get((owner, chapter), ()) if work.kind != "pdf"]
        return max(notebooks, key=lambda work: (work.kind != "blank", work.number), default=None)

    def add_mark(self, owner, chapter, cell, share):
        answer = self.work(owner, chapter).answer(cell)
        self.marks.setdefault((owner, chapter, cell), []).append((answer, share))

    def current_mark(self, owner, chapter, cell):
        """The share that was last given to today's answer, if any was."""
        answer = self.work(owner, chapter).answer(cell)
        marks = self.marks.get((owner, chapter, cell), [])
        shares = [share for marked_answer, share in marks if marked_answer == answer]
        return shares[-1] if shares else None

    def is_stale(self, owner, chapter, cell):
        was_marked = (owner, chapter, cell) in self.marks
        return was_marked and self.current_mark(owner, chapter, cell) is None

    def share(self, owner, chapter, cell):
        """The share of a cell's points that is earned, or None if it has yet to be marked."""
        if self.is_stale(owner, chapter, cell):
            _, latest_share = self.marks[owner, chapter, cell][-1]
            return latest_share
        if (owner, chapter, cell) in self.marks:
            return self.current_mark(owner, chapter, cell)
        answer = self.work(owner, chapter).answer(cell)
        if cell.startswith("written"):
            return None if answer else 0
        credit = self.credit.get(cell.removeprefix("check-"), 0)
        return {"right": 1, "wrong": credit, "blank": 0}[answer]

    def expected(self, owner, chapter):
        points = self.points[chapter]
        maximum = sum(points.values())
        if self.work(owner, chapter) is None:
            return Expected(None, False, maximum, has_work=False)
        shares = {cell: self.share(owner, chapter, cell) for cell in points}
        total = None
        if None not in shares.values():
            total = sum(shares[cell] * points[cell] for cell in points)
        is_stale = any(self.is_stale(owner, chapter, cell) for cell in points)
        return Expected(total, is_stale, maximum, has_work=True)

    def waiting_for_marks(self):
        """Each owner and chapter whose written answer belongs on a marking sheet."""
        waiting = set()
        for owner, chapter in self.known:
            work, cell = self.work(owner, chapter), WRITTEN[chapter]
            if work is None or self.current_mark(owner, chapter, cell) is not None:
                continue
            if work.text or self.is_stale(owner, chapter, cell):
                waiting.add((owner, chapter))
        return waiting


@dataclass
class Lms:
    """Writes the downloads and the gradebook of one LMS."""

    system: str
    names: dict = field(default_factory=NAMES.copy)
    uploaded: dict = field(default_factory=dict)  # The grades that it has, by user and chapter.

    def files(self, chapter, works):
        """The files of a download, from each owner's latest work."""
        files = {}
        for owner, work in works.items():
            if work.kind == "pdf":
                contents = {f"{chapter}.pdf": b"%PDF"}
            elif work.kind == "blank":
                contents = {f"{chapter}.ipynb": blank(chapter)}
            else:
                contents = {f"{chapter}.ipynb": worked(chapter, work.wrong, work.text)}
                if chapter == THREE:  # Last week's comes too, corrected.
                    contents[f"{TWO}.ipynb"] = worked()
            for file, content in contents.items():
                files[self.path(owner, chapter, work.number, file)] = content
        return files

    def path(self, owner, chapter, number, file):
        is_pair = owner == PAIR
        name = "Pair A" if is_pair else self.names[owner]
        if self.system == "canvas":
            squeezed = "paira" if is_pair else "".join(reversed(name.lower().split()))
            return f"{squeezed}_{104 if is_pair else owner}_{7000 + number}_{file}"
        if self.system == "moodle":  # The pair's id is also somebody's participant id.
            participant = self.participant(101 if is_pair else owner, chapter)
            return f"{name}_{participant}_assignsubmission_file/{file}"
        submitter = name if is_pair else f"u_{owner}"
        time = f"2026-03-01-{number // 60:02}-{number % 60:02}-00"
        return f"{WEEKS[chapter]}_{submitter}_attempt_{time}_{file}"

    def participant(self, user, chapter):
        """Moodle gives a user another id in each assignment."""
        return user + 1000 * int(chapter[:2])

    def roster(self):
        """Each name ends in the user's id, by which the test finds their rows."""
        lines = ["id,username,email,name,group"]
        for user, name in self.names.items():
            group = "Pair A" if user in PAIR else ""
            lines.append(f"{user},u_{user},{user}@x.edu,{name} {user}.,{group}")
        return "\n".join(lines) + "\n"

    def gradebook(self, chapter):
        week = WEEKS[chapter]
        lines = {
            "canvas": [f"Student,ID,{week}", "Points Possible,,100"],
            "moodle": ["Identifier,Full name,Email address,Grade,Maximum Grade"],
            "blackboard": [f"Username,{week} [Total Pts: 100 Score] |5"],
        }[self.system]
        for user, name in self.names.items():
            cell = self.uploaded.get((user, chapter), "")
            if self.system == "canvas":
                lines.append(f"{name},{user},{cell}")
            elif self.system == "moodle":
                participant = self.participant(user, chapter)
                lines.append(f"Participant {participant},{name},{user}@x.edu,{cell},100")
            else:
                lines.append(f"u_{user},{cell}")
        return "\n".join(lines) + "\n"


class Killed(BaseException):
    pass


def run_until_killed(run, moment):
    """Stop a run at one of the moments just before and just after each of its writes."""
    moments = count()

    def die_if_it_is_time():
        if next(moments) >= moment:
            raise Killed

    def make_fatal(write):
        def fatal_write(*arguments):
            die_if_it_is_time()
            result = write(*arguments)
            die_if_it_is_time()
            return result

        return fatal_write

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        patch.setattr(Path, "replace", make_fatal(Path.replace))
        patch.setattr(Gradebook, "apply", make_fatal(Gradebook.apply))
        run()


@dataclass(frozen=True)
class Submission:
    kind: str
    are_wrong: tuple  # For each of a chapter's three exercises.
    text: str | None


@dataclass(frozen=True)
class Download:
    path: Path | None
    chapter: str
    works: dict  # By owner.


@dataclass(frozen=True)
class Run:
    """How one `grade` goes."""

    killed_at: int | None = None  # If it is killed, it is then run again.
    not_uploaded: frozenset = frozenset()  # The users whose new grades do not reach the LMS.


@dataclass(frozen=True)
class Outcome:
    """What the last `grade` wrote about one user and chapter, and what the model then had."""

    expected: Expected
    row: dict  # Of grades.csv.
    is_new_total: bool
    is_logged: bool  # In changes.csv, since the `grade` before.
    lms_cell_before: str
    lms_cell: str | None  # None unless this chapter's column was filled.


def sometimes(strategy, times, out_of):
    """Draws from a strategy that often, and otherwise gives None."""
    return st.integers(1, out_of).flatmap(lambda n: strategy if n > out_of - times else st.none())


chapters = st.sampled_from(list(WEEKS))
users = st.sampled_from(list(NAMES))
shares = st.sampled_from([0, 0.5, 1])
are_wrong = st.sampled_from([False, False, True])
submissions = st.builds(
    Submission,
    kind=st.sampled_from(["notebook"] * 6 + ["blank", "pdf"]),
    are_wrong=st.tuples(are_wrong, are_wrong, are_wrong),
    text=st.sampled_from([None, "One.", "Two."]),
)
submissions_by_user = st.dictionaries(users, submissions, min_size=1, max_size=4)
kills = sometimes(st.integers(0, 61), times=2, out_of=5)
runs = st.builds(Run, killed_at=kills, not_uploaded=st.frozensets(users, max_size=3))


class RandomTerm(TermMachine):
    downloads = Bundle("downloads")
    sheets = Bundle("sheets")  # Those that markers have.

    def __init__(self, template, system):
        super().__init__(template)
        self.lms = Lms(system)
        self.model = Model({c: dict(zip(CELLS[c], POINTS[c], strict=True)) for c in WEEKS})
        self.numbers = count(1)
        self.in_lms = {chapter: {} for chapter in WEEKS}  # Each owner's latest work.
        self.last_download = None
        self.totals = {}  # As grades.csv last had them, by user and chapter.
        self.changes_seen = 0
        self.outcomes = []

    # What students and the instructor do.

    @initialize(target=downloads, chapter=chapters, submitted=submissions_by_user, run=runs)
    def begin_term(self, chapter, submitted, run):
        return self.hand_in_and_grade(chapter, submitted, run)

    @rule(target=downloads, chapter=chapters, submitted=submissions_by_user)
    def hand_in(self, chapter, submitted):
        for user, submission in submitted.items():
            exercises = zip(ALL[chapter], submission.are_wrong, strict=True)
            wrong = frozenset(name for name, is_wrong in exercises if is_wrong)
            text = submission.text if submission.kind == "notebook" else None
            work = Work(next(self.numbers), submission.kind, wrong, text)
            self.in_lms[chapter][owner_of(user, chapter)] = work
        works = dict(self.in_lms[chapter])
        path = self.term.download(self.lms.files(chapter, works))
        self.last_download = Download(path, chapter, works)
        return self.last_download

    @rule(target=downloads, chapter=chapters, submitted=submissions_by_user, run=runs)
    def hand_in_and_grade(self, chapter, submitted, run):
        download = self.hand_in(chapter, submitted)
        self.grade(download, run)
        return download

    @rule(download=downloads, run=runs)
    def grade_any_download(self, download, run):
        self.grade(download, run)

    @rule(chapter=chapters, run=runs)
    def grade_with_no_download(self, chapter, run):
        self.grade(Download(None, chapter, {}), run)

    @precondition(lambda self: self.lms.names == NAMES)
    @rule()
    def rename_a_student(self):
        self.lms.names[103] = "Nia Abara"

    @rule(exercise=st.sampled_from(ALL[TWO] + ALL[THREE]), share=st.sampled_from([0, 0.25, 0.5]))
    def give_credit(self, exercise, share):
        self.model.credit[exercise] = share
        cause = f'"{exercise}-slip"'
        path = self.term.course / "course.toml"
        lines = [line for line in path.read_text().splitlines() if not line.startswith(cause)]
        path.write_text("\n".join(lines) + "\n")
        self.term.declare(under="credit", line=f"{cause} = {share}")

    @rule(
        chapter=chapters,
        position=st.integers(0, 3),
        points=st.sampled_from([0, 1, 4, 5]),
        with_nbgrader=st.booleans(),
    )
    def change_points(self, chapter, position, points, with_nbgrader):
        cell = CELLS[chapter][position]
        self.model.points[chapter][cell] = points
        self.term.set_points(cell, points, chapter)
        if with_nbgrader:
            self.term.generate(chapter)
        else:
            self.term.release(chapter)

    # What markers do.

    @precondition(lambda self: self.totals)
    @rule(data=st.data(), share=shares)
    def mark_a_written_answer(self, data, share):
        user, chapter = data.draw(st.sampled_from(sorted(self.totals)))
        self.mark(user, chapter, WRITTEN[chapter], share)

    @precondition(lambda self: self.totals)
    @rule(
        data=st.data(), marks=st.lists(st.tuples(st.integers(0, 3), shares), min_size=1, max_size=3)
    )
    def mark_any_cells(self, data, marks):
        for position, share in marks:
            user, chapter = data.draw(st.sampled_from(sorted(self.totals)))
            self.mark(user, chapter, CELLS[chapter][position], share)

    @precondition(lambda self: self.totals)
    @rule(target=sheets)
    def hand_out_sheets(self):
        sheets = self.term.sheets(f"sheet{next(self.numbers)}.csv", markers="2")
        listed = [self.owner_and_chapter(row) for sheet in sheets for row in read_csv(sheet)]
        assert len(listed) == len(set(listed))
        assert set(listed) == self.model.waiting_for_marks()
        return multiple(*[sheet for sheet in sheets if read_csv(sheet)])

    @rule(sheet=consumes(sheets), data=st.data(), killed_at=kills)
    def take_a_sheet_back(self, sheet, data, killed_at):
        """Much may have happened since it was handed out."""
        rows = read_csv(sheet)
        refusals = 0
        for row in rows:
            owner, chapter = self.owner_and_chapter(row)
            cell, out_of = WRITTEN[chapter], float(row["out of"])
            if not out_of or not self.model.points[chapter][cell]:
                continue
            share = data.draw(shares)
            row["mark"] = str(share * out_of)
            has_new_answer = self.model.work(owner, chapter).text != (row["answer"] or None)
            current = self.model.current_mark(owner, chapter, cell)
            if has_new_answer or current not in (None, share):
                refusals += 1
            elif current is None:
                self.model.add_mark(owner, chapter, cell, share)
        save_rows(sheet, rows)
        if killed_at is not None:
            run_until_killed(lambda: self.term.read(sheet), killed_at)
        assert len(self.term.read(sheet)) == refusals

    # What must hold of each `grade`.

    @invariant()
    def totals_are_as_earned(self):
        for outcome in self.outcomes:
            expected = outcome.expected
            if expected.total is None:
                assert outcome.row["total"] == "", outcome
            else:
                assert abs(float(outcome.row["total"]) - expected.total) < ROUNDING, outcome
                assert expected.total <= expected.maximum

    @invariant()
    def only_stale_marks_are_flagged(self):
        for outcome in self.outcomes:
            if outcome.expected.has_work:
                assert (outcome.row["status"] == "flagged") == outcome.expected.is_stale, outcome

    @invariant()
    def each_new_total_is_logged(self):
        for outcome in self.outcomes:
            if outcome.is_new_total:
                assert outcome.is_logged, outcome

    @invariant()
    def the_lms_gets_only_settled_totals(self):
        for outcome in self.outcomes:
            expected = outcome.expected
            if outcome.lms_cell is None:
                continue
            if expected.total is None or expected.is_stale or not expected.maximum:
                assert outcome.lms_cell == outcome.lms_cell_before, outcome
            else:
                percent = 100 * expected.total / expected.maximum
                assert abs(float(outcome.lms_cell) - percent) < ROUNDING, outcome

    def end_term(self):
        self.grade(self.last_download, Run())
        self.totals_are_as_earned()
        self.only_stale_marks_are_flagged()
        self.each_new_total_is_logged()
        self.the_lms_gets_only_settled_totals()

    # The steps that the rules share.

    def grade(self, download, run):
        chapter = download.chapter

        def run_grade():
            roster, gradebook = self.lms.roster(), self.lms.gradebook(chapter)
            self.term.grade(download.path, roster, gradebook, assignment=WEEKS[chapter])

        if run.killed_at is not None:
            run_until_killed(run_grade, run.killed_at)
        run_grade()
        for owner, work in download.works.items():
            self.model.known.setdefault((owner, chapter), set()).add(work)

        lms_cells = self.read_lms_cells()
        self.outcomes = self.read_outcomes(chapter, lms_cells)
        for user in NAMES.keys() - run.not_uploaded:
            self.lms.uploaded[user, chapter] = lms_cells[user]

    def mark(self, user, chapter, cell, share):
        """Type a mark into formgrader. A pair is always marked on the same member's copy."""
        owner = owner_of(user, chapter)
        student = self.read_rows(chapter)[min(PAIR) if owner == PAIR else user]["student"]
        points = self.model.points[chapter][cell]
        _, by_hand, is_waiting = self.term.in_gradebook(student, cell, chapter)
        if points and (is_waiting or by_hand != share * points):
            self.term.mark(student, share * points, cell, chapter)
            self.model.add_mark(owner, chapter, cell, share)

    def read_outcomes(self, filled_chapter, lms_cells):
        changes = read_csv(self.term.course / "changes.csv")
        logged = {(row["student"], row["chapter"]) for row in changes[self.changes_seen :]}
        self.changes_seen = len(changes)
        outcomes = []
        for chapter in WEEKS:
            rows = self.read_rows(chapter)
            for user in NAMES:
                row = rows[user] if rows else {"student": "", "total": ""}
                expected = self.model.expected(owner_of(user, chapter), chapter)
                total_before = self.totals.get((user, chapter))
                if expected.has_work:
                    self.totals[user, chapter] = row["total"]
                outcome = Outcome(
                    expected,
                    row,
                    is_new_total=expected.has_work and row["total"] != total_before,
                    is_logged=(row["student"], chapter) in logged,
                    lms_cell_before=self.lms.uploaded.get((user, chapter), ""),
                    lms_cell=lms_cells[user] if chapter == filled_chapter else None,
                )
                outcomes.append(outcome)
        return outcomes

    def read_rows(self, chapter):
        """A chapter's rows of grades.csv, by user. It has none until somebody has handed it in."""
        rows = self.term.rows(chapter).values()
        by_user = {int(row["name"].split()[-1].rstrip(".")): row for row in rows}
        assert len(rows) in (0, len(NAMES)), "somebody has been split in two, or merged"
        assert len(by_user) == len(rows)
        return by_user

    def read_lms_cells(self):
        rows = read_csv(self.term.course / "lms-grades.csv")[-len(NAMES) :]
        column = "Grade" if self.lms.system == "moodle" else list(rows[0])[-1]
        return {user: row[column] for user, row in zip(NAMES, rows, strict=True)}

    def owner_and_chapter(self, sheet_row):
        user = int(sheet_row["student"].split()[-1].rstrip("."))
        return owner_of(user, sheet_row["chapter"]), sheet_row["chapter"]


def play(template, seed, terms):
    for chapter, name in WEEKS.items():
        template.release(chapter, name)
    system = SYSTEMS[seed % len(SYSTEMS)]
    play_terms(lambda: RandomTerm(template, system), seed, terms, steps=28)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.lengthy
def test_random_terms(term, seed):
    play(term, seed, terms=2)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3, 15))
def test_many_random_terms(term, seed):
    play(term, seed, terms=7)
