"""Filling in the file that an LMS exports. Only blanks, and what `grade` wrote, are changed."""

from dataclasses import dataclass, field

from gptcourse.grading.columns import Target
from gptcourse.grading.facts import Identity, Memory
from gptcourse.grading.lms.system import Sheet
from gptcourse.grading.names import plain
from gptcourse.grading.people import People, Person
from gptcourse.grading.scores import Standing
from gptcourse.grading.settings import line_to_add, quoted
from gptcourse.grading.sheets import number, read_number, rounded

ROUNDING = 0.0051  # An LMS gives back two decimal places.
UNMARKED = "a written answer is not marked yet"


@dataclass
class Total:
    """A person's result on an assignment."""

    value: float | None
    obstacle: str = ""  # Why it must not go to the LMS.
    lacking: list[str] = field(default_factory=list)  # Chapters that count as 0.


def total_of(own: dict[str, Standing], chapters: list[str]) -> Total | None:
    """None if they handed in nothing of it."""
    handed_in = [own[c] for c in chapters if c in own and own[c].attempt]
    lacking = [c for c in chapters if c not in own or not own[c].attempt]
    unknown = own.get("")
    about = [a.chapters for a in unknown.attempts] if unknown else []
    if unknown and any(not each or {*each} & {*lacking} for each in about) and lacking:
        return Total(None, unknown.notes[0])
    if all(standing.is_incidental for standing in handed_in):
        return None
    totals = [standing.total for standing in handed_in]
    found = Total(None if None in totals else sum(filter(None, totals)), lacking=lacking)
    for standing in handed_in:
        held = [f"{flag.text}: {flag.fix}" for flag in standing.flags if flag.holds]
        if standing.total is None and not held:
            held = [UNMARKED if standing.to_mark else "; ".join(standing.notes + standing.fixes)]
        found.obstacle = found.obstacle or "".join(held[:1])
    return found


@dataclass
class Filling:
    sheet: Sheet
    people: People
    standings: dict[Person, dict[str, Standing]]
    maxima: dict[str, float]
    memory: Memory
    overwrite: bool
    summary: list[str] = field(default_factory=list)
    remarks: list[tuple[str, str, str]] = field(default_factory=list)  # Student, column and remark.

    def fill(self, target: Target) -> None:
        column = target.column
        is_raw = column.points is None and not column.advice
        advice = "The file does not say what it is out of." if is_raw else column.advice
        advice = f"{advice} {target.hint}".strip()
        maximum = sum(self.maxima[chapter] for chapter in target.chapters)
        out_of = column.points or maximum
        rows = [(self.people.of(who), who, row) for who, row in self.sheet.people()]
        filled, before = 0, len(self.remarks)
        for person, who, row in rows:
            own = self.standings.get(person, {})
            total = total_of(own, target.chapters)
            obstacle = (total.obstacle or self._mismatch(own, who, target)) if total else ""
            value = None
            if total and total.value is not None and not obstacle:
                value = total.value * out_of / maximum if maximum else None
                obstacle = (
                    self.sheet.refusal(row) if maximum else "the assignment is worth no points"
                )
            is_filled, remark = self._put(
                person, who, row, target, None if obstacle else value, out_of
            )
            filled += is_filled
            if is_filled and total and total.lacking:
                remark += [f"{', '.join(total.lacking)} was not handed in, and counts as 0"]
            flags = [
                f.text for chapter in target.chapters if chapter in own for f in own[chapter].flags
            ]
            remark += [f"filled, though flagged: {flags[0]}"] if is_filled and flags else []
            remark = [f"left out: {obstacle}"] * bool(obstacle) + remark
            self.remarks += [(person.label, column.title, "; ".join(remark))] * bool(remark)
        listed = {person for person, _, _ in rows}
        for person, own in self.standings.items():
            if person not in listed and total_of(own, target.chapters):
                self.remarks.append((person.label, column.title, f"left out: {no_row(person)}"))
        left_out = sum(text.startswith(("left out", "kept")) for *_, text in self.remarks[before:])
        self.summary.append(
            f"  {'Added' if target.is_new else 'Column'} {quoted(column.title)}, "
            f"out of {number(out_of)}, from {' + '.join(target.chapters)}: "
            f"{filled} filled, {left_out} not. {advice}".rstrip()
        )

    def _mismatch(self, own: dict[str, Standing], who: Identity, target: Target) -> str:
        """A grade must not follow a name into another group's row, or another assignment's."""
        standings = [own[chapter] for chapter in target.chapters if chapter in own]
        groups = {each.attempt.group for each in standings if each.attempt} - {""}
        if who.groups and groups - {*map(plain, who.groups)}:
            return f"this file has them in {who.groups[0]}: export with --assignment to go by it"
        senders = [a.sender for each in standings for a in each.attempts if not a.members]
        ids = {sender.ids.get("participant") for sender in senders}
        if "participant" in who.ids and ids and not ids & {None, who.ids["participant"]}:
            return "their hand-in is from another Moodle assignment, or from a namesake"
        return ""

    def _put(
        self,
        person: Person,
        who: Identity,
        row: list[str],
        target: Target,
        value: float | None,
        out_of: float,
    ) -> tuple[bool, list[str]]:
        """Whether the cell now holds the value, and what there is to say of it."""
        # A participant's ref holds their name, which may change.
        key = f"{'+'.join(target.chapters)}/{who.ids.get('participant', who.ref)}"
        cell = row[target.column.index].strip()
        is_blank, held = cell.casefold() in self.sheet.blanks, read_number(cell, self.sheet.decimal)
        written = self.memory.filled.get(key) or self._inherited(person, target, out_of)
        matches = [
            i for i, w in enumerate(written) if held is not None and abs(w - held) < ROUNDING
        ]
        # Once the LMS shows a later value of ours, an earlier one there is a person's choice.
        written = written[matches[0] :] if matches else written
        if matches:
            self.memory.filled[key] = written
        if value is None:
            return False, [f"its cell still holds {cell}, from an earlier export"] * bool(matches)
        remarks = []
        if value > out_of + ROUNDING:
            is_taken = self.sheet.takes_extra_credit
            fate = (
                ""
                if is_taken
                else f", which {self.sheet.system} would skip, so it gets {number(out_of)}"
            )
            remarks.append(f"extra credit makes {number(value)} of {number(out_of)}{fate}")
            value = value if is_taken else out_of
        value = rounded(value)
        if held is not None and abs(held - value) < ROUNDING:
            return True, remarks
        if not (is_blank or matches or (self.overwrite and held is not None)):
            way = " (--overwrite replaces it)" * (held is not None)
            return False, [f"kept your {cell}, where the grade is {number(value)}{way}"]
        remarks += [f"replaced your {cell} with {number(value)}"] * (not is_blank and not matches)
        row[target.column.index] = self.sheet.score(value)
        self.memory.filled[key] = [*(each for each in written if each != value), value]
        return True, remarks

    def _inherited(self, person: Person, target: Target, out_of: float) -> list[float]:
        """What a release that kept no account of it wrote here, going by its grades.csv."""
        old = [
            self.memory.inherited.get(f"{chapter}/{person.label}") for chapter in target.chapters
        ]
        totals = [each for each in old if each and each[1]]
        if len(totals) < len(old):
            return []
        return [round(sum(t for t, _ in totals) * out_of / sum(m for _, m in totals), 2)]


def no_row(person: Person) -> str:
    """Why somebody is in no row of a list, and what would settle it."""
    rows = [other for other in person.may_be if any(who.sheet for who in other.identities)]
    fix = line_to_add("same", person.label, quoted("THEIR ID"))
    if len(rows) > 1:
        return f"may be {' or '.join(each.label for each in rows[:4])}. To say which, {fix}"
    return f"fits no row. If they have one, {fix}; if it is a group, give a roster with its members"
