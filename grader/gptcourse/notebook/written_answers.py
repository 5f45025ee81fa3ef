"""Finding a student's written answers, wherever in the notebook they were put.

An answer that is not found scores 0 with nobody looking, so whatever may be one is taken.
"""

import re
from dataclasses import dataclass, field
from itertools import groupby, takewhile

from gptcheck.notebooks.statements import is_demonstration
from gptcourse.hashing import digest
from gptcourse.notebook import figures
from gptcourse.notebook.cells import Cell, without_whitespace
from gptcourse.notebook.master import Master, wording

# How many words make a comment worth a marker's look: in an exercise, and in any other code.
WORDS_IN_AN_EXERCISE, WORDS_IN_OTHER_CODE = 10, 3
# `start --update` puts this above an answer whose question has changed, with the old question.
OUTDATED_ANSWER = (
    "NOTE: The question has changed since you wrote this answer. Revise the answer, and then "
    "delete this note. The old question was: "
)
COMMENT = re.compile(r"#+ ?(.*)")
STRING = re.compile(r"""(?s)(\"\"\"|''')(.*?)\1|(?m:^\s*(?:print\(|\w+ *= *)?f?(["'])(.*)\3)""")


@dataclass(frozen=True)
class Placed:
    """A student's cell, and where in the master it belongs."""

    cell: Cell
    position: int  # Among the student's cells.
    name: str  # The grade id of the master's cell that it is, if any.
    place: int  # Of the master's cell that it is, or else of the one that it follows.
    is_masters: bool
    is_given: bool  # Its text is as it was handed out, in whichever edition.


@dataclass
class Prose:
    text: str = ""
    pictures: dict[str, dict[str, str]] = field(default_factory=dict)  # As nbformat attaches them.

    def __bool__(self) -> bool:
        return bool(self.text.strip() or self.pictures)


@dataclass
class Written(Prose):
    is_in_place: bool = False  # Some of it is in its cell, or beside the question.
    is_gathered: bool = False  # Some of it is from outside its cell.

    @property
    def digest(self) -> str:
        return written_digest(self.text, list(self.pictures.values()))

    def add(self, prose: Prose) -> None:
        text = prose.text
        for name, picture in prose.pictures.items():
            free = name if name not in self.pictures else f"{len(self.pictures)}-{name}"
            text = text.replace(f"attachment:{name}", f"attachment:{free}")
            self.pictures[free] = picture
        self.text = f"{self.text}\n\n{text}".strip("\n")


def written_digest(text: str, pictures: list[dict[str, str]]) -> str:
    return digest(without_whitespace(text), pictures)


def own_prose(cell: Cell, master: Master) -> Prose:
    """A text cell, without the lines and figures that the course put there."""
    lines = cell["source"].split("\n")
    # A short line, such as a code fence, may be the student's although the course has one too.
    given = [
        len(text := without_whitespace(line)) > 8 and text in master.given_lines for line in lines
    ]
    if any(given):
        given = [
            bool(line.strip()) and without_whitespace(line) in master.given_lines for line in lines
        ]
    text = "\n".join(line for line, is_given in zip(lines, given, strict=True) if not is_given)
    text = figures.without(text, master.captions, master.pictures)
    return Prose(text.strip("\n"), own_pictures(cell, master))


def own_pictures(cell: Cell, master: Master) -> dict[str, dict[str, str]]:
    attached = cell.get("attachments")
    return {
        name: {kind: "".join(map(str, data)) if isinstance(data, list) else str(data)}
        for name, forms in (attached.items() if isinstance(attached, dict) else ())
        if isinstance(forms, dict) and name not in master.pictures
        for kind, data in forms.items()
        if kind.startswith("image/")
    }


def find_written(placed: list[Placed], master: Master) -> tuple[dict[str, Written], set[int]]:
    """Each question's answer, and the positions of the text cells that went into them."""
    answers = {name: Written() for name in master.written}
    used: set[int] = set()
    changed = [e for e in placed if not e.is_given or own_pictures(e.cell, master)]
    elsewhere = []
    for each in changed:
        if each.name in answers:
            prose = Prose(each.cell["source"], own_pictures(each.cell, master))
            if prose.pictures or without_whitespace(prose.text) not in without_whitespace(
                answers[each.name].text
            ):
                answers[each.name].add(prose)
                answers[each.name].is_in_place = True
        elif beside := _question_beside(each, placed, master):
            if prose := _words_in(each, master, least=1):
                answers[beside].add(prose)
                answers[beside].is_in_place = answers[beside].is_gathered = True
                used.add(each.position)
        else:
            elsewhere.append(each)
    last = len(master.notebook["cells"]) - 1
    for name, answer in answers.items():
        # After an answer in its place, only the last question's can run on at the end.
        runs_on = name == master.written[-1]
        candidates = [e for e in elsewhere if not answer or (runs_on and e.place == last)]
        for each in candidates:
            least = WORDS_IN_AN_EXERCISE if each.name in master.answers else WORDS_IN_OTHER_CODE
            if prose := _words_in(each, master, least):
                answer.add(prose)
                answer.is_gathered = True
    return {name: answer for name, answer in answers.items() if answer}, used


def _question_beside(each: Placed, placed: list[Placed], master: Master) -> str:
    """The written question whose own cell this is, or which it stands straight after."""
    for name in master.written:
        place = master.places_by_id[name]
        if each.place in (place - 1, place) and not each.name:
            return "" if each.place == place and _has_moved_on(each, placed) else name
    return ""


def _has_moved_on(each: Placed, placed: list[Placed]) -> bool:
    """Whether another edition's text lies between a cell and the last of the master's."""
    between = takewhile(lambda cell: not cell.is_masters, reversed(placed[: each.position]))
    return any(cell.is_given and cell.cell.get("cell_type") == "markdown" for cell in between)


def _words_in(each: Placed, master: Master, least: int) -> Prose:
    """The student's prose in a cell. In code, that is comments and strings of `least` words."""
    cell = each.cell
    if cell.get("cell_type") != "code" and each.name not in master.answers:
        return own_prose(cell, master)
    own = [
        line
        for line in cell["source"].split("\n")
        if without_whitespace(line) not in master.given_lines
    ]
    pictures = own_pictures(cell, master)
    if least == 1 and not is_demonstration(cell["source"]):  # It may be plain text, or a proof.
        return Prose("\n".join(f"    {line}" for line in own), pictures)
    found = [match[2] or match[4] or "" for match in STRING.finditer("\n".join(own)[:20_000])]
    for is_comment, lines in groupby(own, key=lambda line: "#" in line or _is_a_sentence(line)):
        if is_comment:
            found.append(" ".join(m[1] if (m := COMMENT.search(x)) else x for x in lines))
    text = "\n\n".join(text.strip() for text in found if _count_words(text) >= least)
    return Prose(text, {} if each.name else pictures)


def _is_a_sentence(line: str) -> bool:
    """Five bare words in a row are hardly ever Python."""
    words = [word.rstrip(",.").isalpha() for word in line.split()]
    return not {"=", "(", '"'} & set(line) and any(
        all(words[start : start + 5]) for start in range(len(words) - 4)
    )


def _count_words(text: str) -> int:
    """Scripts that put no space between words have about two characters to one."""
    return len(re.findall(r"[\u3040-\u9fff]{1,2}|[^\W\d_\u3040-\u9fff]+", text))


def old_question(name: str, placed: list[Placed], master: Master) -> str:
    """What this student was asked, if the question has been changed since. Otherwise ""."""
    for each in placed:
        if each.name == name and OUTDATED_ANSWER in each.cell["source"]:
            return each.cell["source"].partition(OUTDATED_ANSWER)[2].partition("\n")[0]
    current, *asked = master.wordings[name]
    asked += [
        wording(before.cell)
        for before, answer in zip(placed, placed[1:], strict=False)
        if answer.name == name and name in master.written
        if before.is_given and not before.is_masters
    ]
    whole = without_whitespace("".join(each.cell["source"] for each in placed)) if asked else ""
    # The longest, since one wording may be another with a sentence added.
    found = max(
        (q for q in [current, *asked] if without_whitespace(q) in whole), key=len, default=""
    )
    return "" if without_whitespace(found) == without_whitespace(current) else found
