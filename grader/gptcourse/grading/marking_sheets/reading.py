"""`mark --read`: marks and comments from sheets into the ledger. A bad row costs no other."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import partial

from gptcourse.grading.common.csv_files import format_number
from gptcourse.grading.common.names import normalize
from gptcourse.grading.ledger.records import Entry
from gptcourse.grading.ledger.store import Ledger
from gptcourse.grading.marking_sheets.formats import OR, Row, as_typed
from gptcourse.grading.marking_sheets.rows import Answer
from gptcourse.grading.scoring.history import find_entries
from gptcourse.notebook.cells import without_whitespace

NUMBER = re.compile(r"\+?((\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d\d?)?)", re.ASCII)
FORMULAS_ERROR = re.compile(r"#[A-Z/0]+[?!]|#N/A|Err:\d+")
OVERWRITE = "If the sheet is right, add --overwrite"


class Refusal(Exception):
    pass


@dataclass(frozen=True)
class Marking:
    where: str
    answer: Answer
    sharing: list[Answer]  # It, and its group's copies.
    mark: float | None
    out_of: float
    comment: str
    has_seen_comment: bool  # The sheet had the present one, so a change to it is meant.

    @property
    def scaled(self) -> float | None:
        """Out of today's points."""
        points = self.answer.line.question.points
        is_as_given = self.mark is None or self.out_of in (points, 0)
        return self.mark if is_as_given else round((self.mark or 0) / self.out_of * points, 6)


@dataclass
class Reader:
    answers: list[Answer]
    overwrite: bool
    refusals: list[str] = field(default_factory=list)
    taken: int = 0
    known: int = 0  # Rows that say what the ledger says already.
    blank: int = 0

    def __post_init__(self) -> None:
        self.by_place: dict[str, list[Answer]] = defaultdict(list)
        for each in self.answers:  # By every name that they have handed in under.
            for place in {each.place(attempt) for attempt in each.grade.attempts}:
                self.by_place[place].append(each)
        readings = (a.summary for each in self.answers for a in each.grade.attempts)
        texts = (text for each in filter(None, readings) for text in each.written_answers.values())
        self.beginnings = set(map(_beginning, texts)) - {""}
        self.chapters = {each.grade.chapter for each in self.answers}
        self.names = {_name(each) for each in self.answers}

    def read(self, rows: list[tuple[str, Row]], ledger: Ledger) -> None:
        by_answer: dict[str, list[Marking]] = defaultdict(list)
        for where, row in rows:
            try:
                if (row["mark"] + row["comment"]).strip():
                    marking = self._understood(where, row)
                    by_answer[marking.answer.id].append(marking)
                elif row["id"].strip():
                    self._pass_over(row)
            except Refusal as reason:
                self.refusals.append(f"{where}: {reason}.")
        clock = ledger.tick()
        for markings in by_answer.values():
            try:
                self._enter(self._agreed(markings), ledger, clock)
            except Refusal as reason:
                self.refusals += [f"{each.where}: {reason}." for each in markings]
        order = {where: at for at, (where, _) in enumerate(rows)}
        self.refusals.sort(key=lambda refusal: order.get(refusal.partition(": ")[0], 0))

    def _pass_over(self, row: Row) -> None:
        place, version, _ = _parts(row["id"])
        stated = _number(row["out of"].partition(OR)[0])
        for each in self.by_place.get(place, []):
            points = each.line.question.points
            if each.version(points) == version and stated not in (None, points):
                raise Refusal(f"it has no mark, but `out of` is no longer {format_number(points)}")
        self.blank += 1

    def _understood(self, where: str, row: Row) -> Marking:
        place, version, comments_version = _parts(row["id"])
        if not (candidates := self.by_place.get(place)):
            raise Refusal(
                "no answer that counts in this course has that id. It may have been edited, or the "
                "hand-in set aside"
                if place
                else "it has no id"
            )
        # Out of what the sheet says, if the points have changed since it was written.
        stated = _number(row["out of"].partition(OR)[0])
        fitting = [
            (each, out_of)
            for each in candidates
            for out_of in (each.line.question.points, stated)
            if out_of is not None and each.version(out_of) == version
        ]
        if not fitting:
            raise Refusal("the answer has changed since the sheet was written. Write a new sheet")
        answer, out_of = min(fitting, key=lambda pair: pair[0].mark is not None)
        sharing = [each for each in candidates if each.attempt is answer.attempt]
        shown = _beginning(row["answer"])
        if (
            shown in self.beginnings - {_beginning(answer.text)}
            or row["chapter"] in self.chapters - {answer.grade.chapter}
            or as_typed(row["student"]) in self.names - {_name(each) for each in candidates}
        ):
            raise Refusal("its id is of another row's answer, as if one column had been sorted")
        typed, comment = as_typed(row["mark"]), as_typed(row["comment"])
        mark = _number(typed)
        if typed and (mark is None or mark > out_of):
            raise Refusal(
                f"the mark {typed[:30]!r} is not a number from 0 to {format_number(out_of)}"
            )
        if FORMULAS_ERROR.fullmatch(comment):
            raise Refusal(f"the comment is {comment}, as it was taken for a formula. Type it again")
        has_seen = comments_version == answer.comments_version
        return Marking(where, answer, sharing, mark, out_of, comment, has_seen)

    def _agreed(self, markings: list[Marking]) -> Marking:
        """One answer may be in several rows, so long as they do not differ."""
        marks = {each.scaled for each in markings} - {None}
        comments = {
            without_whitespace(each.comment): each.comment for each in markings if each.comment
        }
        if len(marks) > 1 or len(comments) > 1:
            rows = " and ".join(each.where for each in markings)
            what = "marks" if len(marks) > 1 else "comments"
            raise Refusal(f"one answer has different {what}, in {rows}. Blank all but one")
        chosen = max(markings, key=lambda each: each.mark is not None)
        comment = next(iter(comments.values()), "")
        return replace(chosen, comment=comment)

    def _enter(self, marking: Marking, ledger: Ledger, clock: int) -> None:
        answer, scaled = marking.answer, marking.scaled
        is_new_mark = scaled is not None and format_number(scaled) != format_number(answer.mark)
        is_new_comment = without_whitespace(marking.comment) != without_whitespace(answer.comment)
        is_new_comment &= bool(marking.comment) or marking.has_seen_comment
        if is_new_mark and answer.mark is not None and not self.overwrite:
            raise Refusal(f"it is marked {format_number(answer.mark)} already. {OVERWRITE}")
        is_added_to = without_whitespace(answer.comment) in without_whitespace(marking.comment)
        if is_new_comment and not (is_added_to or marking.has_seen_comment or self.overwrite):
            raise Refusal(f"it has another comment already, {answer.comment[:40]!r}. {OVERWRITE}")
        record = ledger.record_of(answer.attempt)
        entry = partial(Entry, clock=clock, attempt_id=answer.attempt.id, cell=answer.cell)
        alike = [each for each in marking.sharing if each.mark == answer.mark]
        for each in _leaders("mark", alike, ledger) * is_new_mark:
            mark = entry(
                "mark", student_refs=sorted(each.grade.person.refs), extra=each.line.extra_credit
            )
            given_to = answer.attempt.answer_id(answer.cell)
            record.entries.append(
                replace(mark, value=marking.mark, answer_id=given_to, points=marking.out_of)
            )
        alike = [each for each in marking.sharing if each.comment == answer.comment]
        for each in _leaders("comment", alike, ledger) * is_new_comment:
            student = sorted(each.grade.person.refs)
            record.entries.append(entry("comment", student_refs=student, text=marking.comment))
        if is_new_mark or is_new_comment:
            ledger.save(record)
            self.taken += 1
        else:
            self.known += 1


def _leaders(kind: str, members: list[Answer], ledger: Ledger) -> list[Answer]:
    """A group's members follow one copy, but for those who have entries of their own."""

    def has_own(member: Answer) -> bool:
        grade = member.grade
        on_chapter = find_entries(ledger.records, grade.person, grade.chapter, grade.attempts)
        entries = (e for e in on_chapter if (e.kind, e.cell) == (kind, member.cell))
        return any(not member.grade.person.refs.isdisjoint(each.student_refs) for each in entries)

    return [*filter(has_own, members)] or members[:1]


def _number(text: str) -> float | None:
    """A mark has no thousands, so a comma is a decimal point."""
    is_a_fraction = any(unicodedata.category(character) == "No" for character in text)  # As ½.
    match = None if is_a_fraction else NUMBER.fullmatch(unicodedata.normalize("NFKC", text).strip())
    return float(match[1].replace(",", ".")) if match else None


def _beginning(text: str) -> str:
    """Enough to know an answer by, whatever has become of its spaces and quotes."""
    return normalize(text[:2000])[:200]


def _name(answer: Answer) -> str:
    return answer.grade.person.name or answer.grade.person.label


def _parts(row_id: str) -> list[str]:
    return [*row_id.strip().lstrip("'").lower().split("-"), "", ""][:3]
