"""`mark --sheet` and `mark --read`, with the real LibreOffice among the markers."""

import io
import re
import subprocess
import zipfile

import pytest
import xlsxwriter

from gptcourse.grading.marking_sheets.formats import encode_sheet, read_rows
from support import invoke, read_csv
from terms import THREE, TWO, WRITTEN, fill, place, save_rows, worked

ANSWERS = {
    "doeann_101": "=1+1 alpha",
    "kimbo_102": 'beta; "quoted",\ttabbed;=2+2\nand; a; second; line, in café 注意',
    "roeal_103": "-gamma",
    "wuli_104": "delta",
}
ROSTER = 'id,name\n101,"Doe, Ann"\n102,"Kim, Bo"\n103,"Roe, Al"\n104,"Wu, Li"\n'
EXPORT = f"Student,ID,{TWO}\nPoints Possible,,9\n" + "".join(f"x,{n},\n" for n in range(101, 105))


@pytest.fixture
def term(term):
    files = {f"{who}_7{who[-3:]}_{TWO}.ipynb": worked(written=a) for who, a in ANSWERS.items()}
    term.grade(files, ROSTER)
    return term


def written(term):
    return list(term.column("written_score").values())


def test_a_sheet_has_the_waiting_answers_a_question_at_a_time(term):
    term.grade(
        {
            f"doeann_101_8001_{THREE}.ipynb": worked(THREE),
            f"wuli_104_8002_{THREE}.ipynb": worked(THREE, written=None),
        }
    )
    term.mark("kimbo_102", 1)
    first, second = (read_csv(each) for each in term.sheets(markers="ann,bo"))
    assert [(r["chapter"], r["student"]) for r in first + second] == [
        (TWO, "Doe, Ann"), (TWO, "Roe, Al"), (TWO, "Wu, Li"), (THREE, "Doe, Ann"),
    ]  # fmt: skip
    assert len(first) == 2 and first[0]["out of"] == "2" and first[0]["answer"] == "'=1+1 alpha"
    assert "Give two reasons" in first[0]["question"] and "1 point: info" in first[0]["rubric"]
    assert len(read_csv(term.sheets("week.csv", assignment="03")[0])) == 1


def test_an_anonymous_sheet_names_nobody_and_comes_back(term):
    [sheet] = term.sheets(is_anonymous=True)
    assert not re.search(r"(?i)doe|kim|roe|\bwu|_10\d", sheet.read_text("utf-8"))
    assert term.read(fill(sheet, alpha="2.00E+00", beta="1,5", gamma=" 0 ", delta=".5")) == []
    assert written(term) == ["2", "1.5", "0", "0.5"]


@pytest.mark.kernel
def test_two_markers_sheets_come_back_from_libreoffice_beside_formgraders_marks(term, libreoffice):
    term.mark("wuli_104", 0.5)
    [as_csv, _], [_, as_xlsx] = (term.sheets(f"m.{kind}", markers="2") for kind in ("csv", "xlsx"))
    fill(as_csv, alpha=("1.5", "**Good**, but $x^2$ <script>alert(1)</script>"))
    rows = [row for _, row in read_rows(as_xlsx)]
    for row, mark in zip(rows, ["2", "1"], strict=True):
        row |= {"mark": mark, "comment": "- Très bien\n- =1"}
    as_xlsx.write_bytes(encode_sheet(rows, ".xlsx"))
    saved = term.folder / "saved"
    for kind in ("ods", "xlsx", "csv:Text - txt - csv (StarCalc):59,34,76"):
        profile = f"-env:UserInstallation={(term.folder / 'profile').as_uri()}"
        command = [libreoffice, profile, "--headless", "--convert-to", kind, "--outdir", saved]
        subprocess.run([*command, as_csv, as_xlsx], check=True, capture_output=True)
    for path in saved.glob("*.ods"):
        assert b"table:formula" not in zipfile.ZipFile(path).read("content.xml")
    [(_, first), *_] = read_rows(saved / "m-2.ods")
    assert first["answer"].endswith("=2+2\nand; a; second; line, in café 注意")

    result = invoke("mark", "--course", term.course, "--read", *saved.iterdir())
    assert result.exit_code == 0 and "3 taken, 0 refused" in result.stdout, result.output
    assert written(term) == ["1.5", "2", "1", "0.5"]
    assert term.in_gradebook("doeann_101") == (None, 1.5, 0)
    term.grade(lms=EXPORT)
    assert term.filled(TWO)[1:] == ["8.5", "9", "8", "7.5"]
    page = term.feedback(f"doeann_101/{TWO}.html")
    assert "<strong>Good</strong>" in page and "<msup>" in page and "<script" not in page
    assert "<li>Très bien</li>" in term.feedback("roeal_103.html")


@pytest.mark.parametrize("typed", ["2.5", "-1", "1/2", "50%", "½", "good", "nan", "1 1", "1e1"])
def test_a_mark_that_is_out_of_range_is_refused_and_the_other_rows_are_taken(term, typed):
    [refusal] = term.read(fill(term.sheets()[0], alpha="1", gamma=(typed, "Not kept.")))
    assert refusal.startswith("marks.csv, row 4: the mark") and "from 0 to 2" in refusal
    assert written(term) == ["1", "", "", ""] and "Not kept" not in term.feedback("roeal_103.html")


def test_a_mark_for_an_answer_that_has_changed_is_refused(term):
    [sheet] = term.sheets()
    term.mark("wuli_104", 2)
    term.grade({
        f"doeann_101_9001_{TWO}.ipynb": worked(written="another"),
        f"roeal_103_9003_{TWO}.ipynb": worked(wrong=["LayerNorm"], written="-gamma"),
        f"wuli_104_9004_{TWO}.ipynb": worked(written="epsilon"),
    })  # fmt: skip
    [refusal] = term.read(fill(sheet, alpha="2", gamma="1"))
    assert "row 2: the answer has changed" in refusal and written(term)[:3] == ["", "", "1"]
    [sheet] = term.sheets("again.csv")
    assert "was marked 2" in read_csv(sheet)[-1]["note"]
    assert term.read(fill(sheet, epsilon="2")) == []
    assert term.row("wuli_104", "status", "total") == ("graded", "9")


def test_marks_in_conflict_are_refused_until_one_is_chosen(term):
    one, two = (term.sheets(name)[0] for name in ("one.csv", "two.csv"))
    term.mark("roeal_103", 2)
    term.comment("wuli_104", "Mine.")
    fill(one, alpha="1", beta="1", gamma="0", delta=("1", "Other."))
    refusals = term.read(one, fill(two, alpha="2", beta=("1.0", "Fine.")))
    assert [re.search("row (.): (.{15})", each).groups() for each in refusals] == [
        ("2", "one answer has "),
        ("4", "it is marked 2 "),
        ("5", "it has another "),
        ("2", "one answer has "),
    ]
    assert written(term) == ["", "1", "2", ""] and "Fine." in term.feedback("kimbo_102.html")
    assert term.read(one, overwrite=True) == [] == term.read(one)
    assert written(term) == ["1", "1", "0", "1"]
    term.mark("roeal_103", 1)
    term.grade()
    assert written(term)[2] == "1"


def test_a_mark_keeps_its_share_if_the_points_changed_meanwhile(term):
    sheet = fill(term.sheets()[0], alpha="1")
    term.set_points(WRITTEN[TWO], 6)
    term.release("02")
    assert term.read(sheet) == [] == term.read(sheet) and written(term)[0] == "3"


def test_rows_whose_ids_have_been_disturbed_are_refused(term):
    sheet = fill(term.sheets()[0], alpha="1", beta="1", gamma="1", delta=("1", "#NAME?"))
    rows = read_csv(sheet)
    rows[0]["id"], rows[1]["id"], rows[2]["id"] = rows[1]["id"], "r0123456789-abcdef", ""
    refusals = term.read(save_rows(sheet, rows))
    for refusal, cause in zip(refusals, ["sorted", "has that id", "no id", "formula"], strict=True):
        assert cause in refusal
    assert written(term) == [""] * 4


def test_ids_are_held_against_answers_in_any_script_and_against_names(term):
    russian, chinese = worked(written="Видит будущее"), worked(written="它会看到未来")
    term.grade({f"doeann_101_9001_{TWO}.ipynb": russian, f"kimbo_102_9002_{TWO}.ipynb": chinese})
    for name, is_anonymous in [("a.csv", True), ("b.csv", False)]:
        [sheet] = term.sheets(name, is_anonymous=is_anonymous)
        one, two = (row | {"mark": "1"} for row in read_csv(sheet) if not row["answer"].isascii())
        one["id"], two["id"] = two["id"], one["id"]
        rows = [one, two] if is_anonymous else [row | {"answer": ""} for row in (one, two)]
        assert len(term.read(save_rows(sheet, rows))) == 2


def test_a_percentage_and_a_mark_in_the_wrong_column_are_not_guessed_at(term):
    rows = read_csv(term.sheets()[0])
    rows[0]["mark"], rows[1]["out of"], rows[2]["mark"] = 0.5, 1, 2
    with xlsxwriter.Workbook(term.folder / "typed.xlsx") as book:
        sheet = book.add_worksheet()
        for number, cells in enumerate([rows[0].keys(), *(row.values() for row in rows)]):
            sheet.write_row(number, 0, [*cells], book.add_format({"num_format": 9 * (number == 1)}))
    percentage, misplaced = term.read(term.folder / "typed.xlsx")
    assert "0.5, or 50%" in percentage and "row 3: it has no mark" in misplaced
    assert written(term) == ["", "", "2", ""]


def test_a_comment_that_the_marker_saw_can_be_changed_or_cleared(term):
    term.comment("doeann_101", "On an earlier answer.")
    term.comment("kimbo_102", "A first thought.")
    [sheet] = term.sheets()
    term.comment("roeal_103", "Made since.")
    assert term.read(fill(sheet, alpha="0", beta=("1", "A second."), gamma="1")) == []
    assert term.read(sheet) == [] and "earlier answer" not in term.feedback("doeann_101.html")
    assert "A second." in term.feedback("kimbo_102.html")
    assert "Made since." in term.feedback("roeal_103.html")


def test_a_groups_row_reaches_every_member_whichever_was_marked_before(new_term):
    roster = "id,name,group\n1,Ann Doe,Pair A\n2,Bo Kim,Pair A\n3,Cy Roe,Pair A\n"
    new_term.grade({f"Pair A/{TWO}.ipynb": worked(written="alpha")}, roster)
    [sheet], (*_, last) = new_term.sheets(), new_term.rows()
    new_term.mark(last, 2)
    new_term.comment(last, "First.")
    assert len(read_csv(sheet)) == 1
    assert new_term.read(fill(sheet, alpha=("1", "Second.")), overwrite=True) == []
    assert written(new_term) == ["1"] * 3
    assert all("Second." in new_term.feedback(f"{each}.html") for each in new_term.rows())


def test_a_markers_work_is_never_overwritten(term):
    before = fill(term.sheets()[0], alpha="1").read_bytes()
    result = invoke("mark", "--course", term.course, "--sheet", term.folder / "marks.csv")
    assert "may hold marks" in result.stderr and (term.folder / "marks.csv").read_bytes() == before


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace('"question"', '"question","mine"') + ",,,,,,,,,,1.5\r\n",
        lambda text: "Be strict this week.\r\n" + text,
        lambda text: text.replace('"Doe, Ann",""', '"Doe, Ann","Ask Bo."'),
    ],
    ids=["a column", "a row", "a note"],
)
def test_work_anywhere_in_a_sheet_stops_every_sheet_from_being_replaced(term, edit):
    first, second = term.sheets(markers="2")
    first.write_bytes(edit(first.read_bytes().decode()).encode())
    first.replace(second)  # So that the sheet with work in it is not the first to be written.
    before = second.read_bytes()
    result = invoke(
        "mark", "--course", term.course, "--sheet", term.folder / "marks.csv", "--markers", 2
    )
    assert "may hold marks or notes" in result.stderr
    assert second.read_bytes() == before and not first.exists()


def test_a_workbook_is_replaced_only_while_it_is_untouched(term):
    term.sheets("marks.xlsx")
    term.mark("wuli_104", 1)
    [path] = term.sheets("marks.xlsx")
    rows = [row for _, row in read_rows(path)]
    assert len(rows) == 3
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for number, cells in enumerate([rows[0].keys(), *(row.values() for row in rows)]):
            sheet.write_row(number, 0, [*cells])
        book.add_worksheet("scratch").write("A1", "Ann: 1.5?")
    assert "may hold marks" in invoke("mark", "--course", term.course, "--sheet", path).stderr


def with_half_a_member(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(buffer, "w") as new:
        for name in old.namelist():
            member = old.read(name)
            new.writestr(name, member[: len(member) // 2] if "sheet1" in name else member)
    return buffer.getvalue()


def with_a_corrupt_member(content):
    start = content.index(b"xl/styles.xml") + len(b"xl/styles.xml")
    return content[:start] + b"\xff" * 20 + content[start + 20 :]


def with_encrypted_members(content):
    """Sets the flag for encryption on each entry of the zip's index."""
    return re.sub(rb"(?s)(PK\x01\x02.{4}).", lambda match: match[1] + b"\x01", content)


def test_a_damaged_workbook_is_refused_in_one_line(term):
    [path] = term.sheets("marks.xlsx")
    whole = path.read_bytes()
    for content in [
        whole[: len(whole) // 2],
        with_half_a_member(whole),
        with_a_corrupt_member(whole),
        with_encrypted_members(whole),
        b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600),  # As Excel's encrypted files begin.
    ]:
        path.write_bytes(content)
        [line] = invoke("mark", "--course", term.course, "--read", path).stderr.splitlines()
        assert "marks.xlsx cannot be read" in line
        assert "may hold marks" in invoke("mark", "--course", term.course, "--sheet", path).stderr


def test_an_answer_to_an_earlier_wording_is_not_shown_beside_the_new_one(term):
    def reword(cells):
        cells[place(cells, WRITTEN[TWO]) - 1].source = "### Written question\n\nWhy is eps needed?"
        cells[place(cells, WRITTEN[TWO])].source = "To keep the divisor from 0."

    term.edit(reword)
    term.release("02")
    term.grade({f"wuli_104_9004_{TWO}.ipynb": worked(edition=term.handout(), written="To divide.")})
    old, *_, new = read_csv(term.sheets()[0])
    assert "Why is eps needed?" in new["question"] and new["rubric"]
    assert "Give two reasons" in old["question"] and "eps needed" not in old["question"]
    assert "information leaks" in old["rubric"] and "small inputs" not in new["rubric"]
    assert "earlier wording" in old["note"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--sheet", "a.pdf"], ".xlsx or .csv"),
        (["--sheet", "a.csv", "--markers", "0"], "--markers"),
        (["--sheet", "a.csv", "--markers", "a,../b"], "--markers"),
        (["--anonymous"], "go with --sheet"),
        (["--read", "class.csv"], "no row of titles"),
        (["--read", "download-1.zip"], "cannot be read"),
    ],
)
def test_bad_input(term, options, said, monkeypatch):
    monkeypatch.chdir(term.folder)
    assert said in invoke("mark", "--course", term.course, *options).stderr


def test_formgrader_shows_the_rubric_and_the_feedback_does_not(term):
    cells = term.page("wuli_104").cells
    assert (
        "1 point: information leaks" in cells[[c.id for c in cells].index(WRITTEN[TWO]) + 1].source
    )
    assert "information leaks" not in term.feedback("wuli_104.html")
