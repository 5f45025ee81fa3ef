"""Random terms, played against a small model of what each student has earned.

The model knows people as they really are, and shares no code with the ledger. The real `grade`
sees only downloads, sheets and the gradebook. Verdicts are canned, so no kernel runs.
"""

import random
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from gptcourse.grading.formgrader.gradebook import Gradebook
from support import read_csv
from terms import ALL, THREE, TWO, WRITTEN, blank, save_rows, worked

pytestmark = pytest.mark.heavy

WEEKS = {TWO: "Week 2", THREE: "Week 3"}
# Two are namesakes, and two work as a pair in week 3.
NAMES = {101: "Wei Wang", 102: "Wei Wang", 103: "Nia Okafor", 104: "Bo Kim", 105: "Al Roe"}
PAIR = (104, 105)


class Killed(BaseException):
    pass


@dataclass(frozen=True)
class Work:
    number: int  # Later work has a larger one.
    wrong: frozenset = frozenset()
    text: str | None = None
    kind: str = "notebook"

    def answer(self, cell):
        return (
            self.text if cell.startswith("written") else cell.removeprefix("check-") in self.wrong
        )


@dataclass
class Model:
    points: dict
    known: dict = field(
        default_factory=dict
    )  # The work that `grade` has seen, by owner and chapter.
    marks: dict = field(default_factory=dict)  # Each is an answer, and the share that it was given.
    credit: dict = field(default_factory=dict)  # The share for a wrong answer, by exercise.

    def work(self, owner, chapter):
        notebooks = [w for w in self.known.get((owner, chapter), ()) if w.kind != "pdf"]
        return max(notebooks, key=lambda w: (w.kind != "blank", w.number), default=None)

    def mark_on(self, owner, chapter, text):
        marks = self.marks.get((owner, chapter, WRITTEN[chapter]), [])
        return next((share for given_to, share in reversed(marks) if given_to == text), None)

    def earned(self, owner, chapter):
        """The total, or None if it is not known, and whether a mark is for another answer."""
        work, scores, is_stale = self.work(owner, chapter), [], False
        for cell, points in self.points[chapter].items():
            marks = self.marks.get((owner, chapter, cell), [])
            answer = "blank" if work.kind == "blank" and "check" in cell else work.answer(cell)
            fitting = [share for given_to, share in marks if given_to == answer]
            is_stale |= bool(marks and not fitting)
            if marks:
                scores.append(points * (fitting or [marks[-1][1]])[-1])
            elif cell.startswith("written"):
                scores.append(None if answer else 0)
            else:
                share = self.credit.get(cell.removeprefix("check-"), 0) * (answer is True)
                scores.append(points * (share if answer else 1))
        return None if None in scores else sum(scores), is_stale


class Play:
    def __init__(self, term, seed, monkeypatch):
        self.term, self.chance, self.monkeypatch = term, random.Random(seed), monkeypatch
        self.system = ["canvas", "moodle", "blackboard"][seed % 3]
        points = {TWO: [1, 3, 3, 2], THREE: [1, 2, 3, 2]}
        cells = {c: [*(f"check-{name}" for name in ALL[c]), WRITTEN[c]] for c in WEEKS}
        self.model = Model({c: dict(zip(cells[c], points[c], strict=True)) for c in WEEKS})
        self.names, self.latest, self.downloads, self.count = dict(NAMES), {}, [], 0
        self.out = []  # The sheets that markers have, each with the points of its day.
        self.totals, self.logged, self.uploaded = {}, 0, {}
        for chapter, name in WEEKS.items():
            term.release(chapter, name)

    def owner(self, user, chapter):
        return PAIR if chapter == THREE and user in PAIR else user

    def hand_in(self):
        chance, chapter = self.chance, self.chance.choice([TWO, THREE])
        for user in chance.sample(list(NAMES), chance.randint(1, 4)):
            self.count += 1
            kind = chance.choice(["notebook"] * 6 + ["blank", "pdf"])
            wrong = frozenset(name for name in ALL[chapter] if chance.random() < 0.3)
            text = chance.choice([None, "One.", "Two."]) if kind == "notebook" else None
            self.latest[self.owner(user, chapter), chapter] = Work(self.count, wrong, text, kind)
        own = {owner: work for (owner, c), work in self.latest.items() if c == chapter}
        files = {}
        for owner, work in own.items():
            content = worked(chapter, work.wrong, work.text)
            content = {"blank": blank(chapter), "pdf": b"%PDF"}.get(work.kind, content)
            name = f"{chapter}.{'pdf' if work.kind == 'pdf' else 'ipynb'}"
            files[self.path(owner, chapter, work.number, name)] = content
            if chapter == THREE and work.kind == "notebook":  # Last week's comes too, mended.
                files[self.path(owner, chapter, work.number, f"{TWO}.ipynb")] = worked()
        self.downloads.append((self.term.download(files), chapter, own))
        if chance.random() < 0.7:
            self.grade(self.downloads[-1])

    def path(self, owner, chapter, number, file):
        name, user = ("Pair A", 104) if owner == PAIR else (self.names[owner], owner)
        if self.system == "canvas":
            squeezed = "paira" if owner == PAIR else "".join(reversed(name.lower().split()))
            return f"{squeezed}_{user}_{7000 + number}_{file}"
        if self.system == "moodle":  # The pair's id is also somebody's participant id.
            participant = self.participant(101 if owner == PAIR else user, chapter)
            return f"{name}_{participant}_assignsubmission_file/{file}"
        who, time = name if owner == PAIR else f"u_{user}", f"{number // 60:02}-{number % 60:02}-00"
        return f"{WEEKS[chapter]}_{who}_attempt_2026-03-01-{time}_{file}"

    def participant(self, user, chapter):
        return user + 1000 * int(chapter[:2])

    def rename(self):
        self.names[103] = "Nia Abara"

    def grade_an_old_download(self):
        if self.downloads:
            self.grade(self.chance.choice(self.downloads))

    def mark(self):
        if not self.totals:
            return
        user, chapter = self.chance.choice(sorted(self.totals))
        owner = self.owner(user, chapter)
        work, cells = self.model.work(owner, chapter), self.model.points[chapter]
        cell = self.chance.choice([WRITTEN[chapter]] * 3 + list(cells))
        share = self.chance.choice([0, 0.5, 1])
        student = self.label(min(PAIR) if owner == PAIR else user, chapter)
        _, by_hand, is_waiting = self.term.in_gradebook(student, cell, chapter)
        if cells[cell] and (is_waiting or by_hand != share * cells[cell]):
            self.term.mark(student, share * cells[cell], cell, chapter)
            answer = "blank" if work.kind == "blank" and "check" in cell else work.answer(cell)
            self.model.marks.setdefault((owner, chapter, cell), []).append((answer, share))

    def give_credit(self):
        name = self.chance.choice([*ALL[TWO], *ALL[THREE]])
        self.model.credit[name] = self.chance.choice([0, 0.25, 0.5])
        path = self.term.course / "course.toml"
        lines = [x for x in path.read_text().splitlines() if not x.startswith(f'"{name}-slip"')]
        path.write_text("\n".join(lines) + "\n")
        self.term.declare(under="credit", line=f'"{name}-slip" = {self.model.credit[name]}')

    def hand_out_a_sheet(self):
        if self.totals:
            self.count += 1
            sheets = self.term.sheets(f"sheet{self.count}.csv", markers="2")
            rows = [(row, sheet) for sheet in sheets for row in read_csv(sheet)]
            waiting = {
                (owner, chapter)
                for owner, chapter in self.model.known
                if (work := self.model.work(owner, chapter))
                and self.model.mark_on(owner, chapter, work.text) is None
                and (work.text or (owner, chapter, WRITTEN[chapter]) in self.model.marks)
            }
            listed = [(self.owner_of(row), row["chapter"]) for row, _ in rows]
            assert len(listed) == len(waiting) and {*listed} == waiting
            self.out += [sheet for sheet in sheets if read_csv(sheet)]

    def owner_of(self, row):
        return self.owner(int(row["student"][-4:-1]), row["chapter"])

    def take_a_sheet_back(self):
        """Much may have happened since it was handed out."""
        if not self.out:
            return
        sheet = self.out.pop(self.chance.randrange(len(self.out)))
        rows, refused = read_csv(sheet), 0
        for row in rows:
            owner, chapter, text = self.owner_of(row), row["chapter"], row["answer"] or None
            if not (float(row["out of"]) and self.model.points[chapter][WRITTEN[chapter]]):
                continue
            share = self.chance.choice([0, 0.5, 1])
            row["mark"] = str(share * float(row["out of"]))
            given = self.model.mark_on(owner, chapter, text)
            if self.model.work(owner, chapter).text != text or given not in (None, share):
                refused += 1
            elif given is None:
                key = owner, chapter, WRITTEN[chapter]
                self.model.marks.setdefault(key, []).append((text, share))
        save_rows(sheet, rows)
        if self.chance.random() < 0.4:
            self.killing(lambda: self.term.read(sheet))
        assert len(self.term.read(sheet)) == refused

    def change_points(self):
        chapter = self.chance.choice([TWO, THREE])
        cell = self.chance.choice(list(self.model.points[chapter]))
        self.model.points[chapter][cell] = self.chance.choice([0, 1, 4, 5])
        self.term.set_points(cell, self.model.points[chapter][cell], chapter)
        self.chance.choice([self.term.release, self.term.generate])(chapter)

    def grade(self, download=None):
        path, chapter, own = download or (None, self.chance.choice([TWO, THREE]), {})
        if not download and not self.model.known:
            return

        def run():
            self.term.grade(path, self.roster(), self.export(chapter), assignment=WEEKS[chapter])

        if self.chance.random() < 0.4:
            self.killing(run)
        run()
        for owner, work in own.items():
            self.model.known.setdefault((owner, chapter), set()).add(work)
        self.check(chapter)

    def killing(self, run):
        """Stop a run just before, or just after, one of its writes."""
        left = [self.chance.randint(0, 30)]

        def fatal(write):
            def wrapped(*arguments):
                for step in (lambda: None, lambda: write(*arguments)):
                    left[0] -= 0.5
                    if left[0] < 0:
                        raise Killed
                    step()

            return wrapped

        with self.monkeypatch.context() as patch:
            patch.setattr(Path, "replace", fatal(Path.replace))
            patch.setattr(Gradebook, "apply", fatal(Gradebook.apply))
            try:
                run()
            except Killed:
                return

    def roster(self):
        """Each has an initial, by which the test finds their rows."""
        rows = [
            f"{u},u_{u},{u}@x.edu,{n} {u}.,{'Pair A' * (u in PAIR)}\n"
            for u, n in self.names.items()
        ]
        return "id,username,email,name,group\n" + "".join(rows)

    def export(self, chapter):
        cells = {user: self.uploaded.get((user, chapter), "") for user in NAMES}
        if self.system == "moodle":
            rows = [
                f"Participant {self.participant(u, chapter)},{n},{u}@x.edu,{cells[u]},100\n"
                for u, n in self.names.items()
            ]
            return "Identifier,Full name,Email address,Grade,Maximum Grade\n" + "".join(rows)
        if self.system == "canvas":
            rows = [f"{name},{user},{cells[user]}\n" for user, name in self.names.items()]
            return f"Student,ID,{WEEKS[chapter]}\nPoints Possible,,100\n" + "".join(rows)
        rows = [f"u_{user},{cells[user]}\n" for user in NAMES]
        return f"Username,{WEEKS[chapter]} [Total Pts: 100 Score] |5\n" + "".join(rows)

    def label(self, user, chapter):
        [label] = [
            s for s, row in self.term.rows(chapter).items() if row["name"].endswith(f"{user}.")
        ]
        return label

    def check(self, exported):
        log = read_csv(self.term.course / "changes.csv")
        reported = {(row["student"], row["chapter"]) for row in log[self.logged :]}
        self.logged = len(log)
        filled = read_csv(self.term.course / "lms-grades.csv")[-len(NAMES) :]
        for chapter in WEEKS:
            rows, maximum = self.term.rows(chapter), sum(self.model.points[chapter].values())
            assert len(rows) in (0, len(NAMES)), "somebody has been split in two, or merged"
            for user, sheet_row in zip(NAMES, filled, strict=True):
                owner = self.owner(user, chapter)
                row = rows[self.label(user, chapter)] if rows else {"total": ""}
                total, is_stale = None, False
                if self.model.work(owner, chapter):
                    total, is_stale = self.model.earned(owner, chapter)
                    assert (row["status"] == "flagged") == is_stale, row
                    if self.totals.get((user, chapter), "none") != row["total"]:
                        assert (row["student"], chapter) in reported
                    self.totals[user, chapter] = row["total"]
                assert (row["total"] == "") == (total is None), row
                assert abs(float(row["total"] or 0) - (total or 0)) < 0.0051, row
                assert (total or 0) <= maximum
                if chapter == exported:
                    cell = sheet_row.get("Grade", list(sheet_row.values())[-1])
                    if total is None or is_stale or not maximum:
                        assert cell == self.uploaded.get((user, chapter), "")
                    else:
                        assert abs(float(cell) - 100 * total / maximum) < 0.0051
                    if self.chance.random() < 0.6:
                        self.uploaded[user, chapter] = cell


@pytest.mark.parametrize(
    "seed",
    [pytest.param(seed, marks=[] if 6 <= seed < 12 else pytest.mark.slow) for seed in range(90)],
)
def test_a_random_term(term, seed, monkeypatch):
    play = Play(term, seed, monkeypatch)
    steps = [play.hand_in] * 4 + [play.mark] * 6 + [play.grade_an_old_download] * 2
    steps += [play.grade, play.change_points, play.rename, play.give_credit]
    steps += [play.hand_out_a_sheet, play.take_a_sheet_back] * 2
    for _ in range(42):
        play.chance.choice(steps)()
    play.hand_in()
    play.grade(play.downloads[-1])
    assert play.totals
