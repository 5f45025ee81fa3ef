"""Filling in each LMS's file."""

import pytest

from gptref import CourseError
from support import read_csv
from terms import ALL, FOUR, THREE, TWO, blank, perfect, weak, worked

WEEK = "Week 2: 02 Layer norm + 03 Feed-forward"


def canvas(*columns, cells=""):
    titles, points = (",".join(f'"{each}"' for each in part) for part in zip(*columns, strict=True))
    return (
        f'Student,ID,Section,{titles}\n    Points Possible,,,{points}\n"Doe, Ann",101,A,{cells}\n'
    )


def moodle(participant, chapter, content):
    return {f"S{participant % 10} Doe_{participant}_assignsubmission_file/{chapter}.ipynb": content}


def worksheet(*participants, points="100.00"):
    rows = [f"Participant {p},S{p % 10} Doe,Submitted,,{points},Yes" for p in participants]
    return "\n".join(
        ["Identifier,Full name,Status,Grade,Maximum Grade,Grade can be changed", *rows]
    )


def uploaded(term):
    """The titles of the file to upload."""
    return list(read_csv(term.course / "lms-grades.csv")[0])


@pytest.fixture
def graded(term):
    """Ann has 7 of 9 on chapter 02."""
    term.grade({f"doeann_101_7001_{TWO}.ipynb": perfect()}, "id,username\n101,adoe\n")
    return term


@pytest.mark.parametrize("assignment", [None, "Week 2"])
def test_a_column_for_two_chapters_gets_their_sum(term, assignment):
    if assignment:
        term.release("02,03", assignment)
    files = {
        "doeann_101_7001_a.ipynb": worked(TWO, ALL[TWO], None),
        "doeann_101_7002_b.ipynb": worked(THREE),
    }
    term.grade(files, assignment=assignment)
    term.mark("doeann_101", 2, chapter=THREE)
    term.grade(lms=canvas((f"{WEEK} (5)", 17), ("Week 20 (6)", 5)), assignment=assignment)
    assert term.filled(f"{WEEK} (5)") == ["17", "8"] and "Week 20 (6)" not in uploaded(term)
    totals = (term.course / "totals.csv").read_text()
    assert totals.endswith(",8\n" if assignment else ",0,8\n")


def test_a_chapter_that_was_not_handed_in_counts_as_0_and_that_is_said(graded):
    graded.release("02,03", "Week 2")
    summary = graded.grade(lms=canvas(("Week 2", 17)))
    assert graded.filled("Week 2")[1] == "7" and f"{THREE} was not handed in" in summary


@pytest.mark.parametrize("title", ["02 Layer norm (8)", "HW 2: 02 layer-norm", TWO])
def test_a_quiz_with_the_chapters_name_is_left_alone(graded, title):
    graded.grade(lms=canvas(("Quiz on 02 Layer norm (7)", 10), (title, 18)))
    assert "Quiz on 02 Layer norm (7)" not in uploaded(graded) and graded.filled(title)[1] == "14"


@pytest.mark.parametrize("titles", [["Quiz on 02 Layer norm"], [f"{TWO} (1)", f"{TWO} (2)"]])
def test_a_column_in_doubt_is_refused_with_the_lines_that_settle_it(graded, titles):
    export = canvas(*[(title, 9) for title in titles])
    with pytest.raises(CourseError, match="Cannot tell which column") as refusal:
        graded.grade(lms=export)
    assert not (graded.course / "lms-grades.csv").exists()
    heading, line = refusal.value.message.splitlines()[-2:]
    graded.declare(under=heading[1:-1], line=line)
    graded.grade(lms=export)
    assert graded.filled(titles[0])[1] == "7"


def test_only_the_named_assignment_is_exported(graded):
    graded.release("03", "Week 3")
    graded.grade(
        {"doeann_101_7002_b.ipynb": weak(THREE)}, lms=canvas((TWO, 9)), assignment="Week 3"
    )
    assert TWO not in uploaded(graded) and graded.filled("Week 3") == ["8", "3"]


@pytest.mark.parametrize(("typed", "overwritten"), [("7.2", "7"), ("0", "7"), ("EX", "EX")])
def test_what_the_instructor_typed_is_kept_and_listed(graded, typed, overwritten):
    export = canvas((TWO, 9), cells=typed)
    assert f"kept your {typed}, where the grade is 7" in graded.grade(lms=export)
    assert graded.filled(TWO)[1] == typed and f"kept your {typed}" in graded.report()
    graded.grade(lms=export, overwrite=True)
    assert graded.filled(TWO)[1] == overwritten


def test_what_grade_wrote_is_replaced_until_a_person_chooses_it(graded):
    graded.grade(lms=canvas((TWO, 100)))
    graded.grade({f"doeann_101_7002_{TWO}.ipynb": weak()}, lms=canvas((TWO, 100), cells="77.78"))
    assert graded.filled(TWO)[1] == "44.44"
    graded.grade(lms=canvas((TWO, 100), cells="77.78"))  # Not uploaded yet.
    assert graded.filled(TWO)[1] == "44.44"
    graded.grade(lms=canvas((TWO, 100), cells="44.44"))
    assert "kept your 77.78" in graded.grade(lms=canvas((TWO, 100), cells="77.78"))


@pytest.mark.parametrize("attaching", [[1], [1, 2], [1, 2, 3]])
@pytest.mark.parametrize("assignment", [None, "Week 3"])
def test_moodle_where_some_attach_last_weeks_notebook(term, attaching, assignment):
    if assignment:
        term.release("03", assignment)
    term.grade({k: v for n in (11, 12, 13) for k, v in moodle(n, TWO, weak()).items()})
    files = {k: v for n in (21, 22, 23) for k, v in moodle(n, THREE, perfect(THREE)).items()}
    files |= {k: v for n in attaching for k, v in moodle(20 + n, TWO, weak()).items()}
    if assignment is None:  # However many attach it, that is no vote on what this week is.
        with pytest.raises(CourseError, match="Cannot tell which chapters"):
            term.grade(files, lms=worksheet(21, 22, 23))
    summary = term.grade(files, lms=worksheet(21, 22, 23), assignment=assignment or "03")
    assert term.filled("Grade") == ["75"] * 3 and f"counts {THREE}: 3 grades filled" in summary
    term.grade(lms=worksheet(11, 12, 13))
    assert term.filled("Grade") == ["44.44"] * 3


def test_a_worksheet_whose_chapters_are_in_doubt_is_refused(term):
    files = {k: v for n in (21, 22, 23) for k, v in moodle(n, THREE, perfect(THREE)).items()}
    files |= moodle(21, TWO, weak()) | moodle(22, TWO, weak())
    with pytest.raises(CourseError, match=f"have handed in {TWO}, {THREE}"):
        term.grade(files, lms=worksheet(21, 22, 23))
    term.release("03", "Week 3")
    with pytest.raises(CourseError, match='--assignment "Week 3"'):
        term.grade(lms=worksheet(21, 22, 23))
    term.grade(lms=worksheet(21, 22, 23), assignment="Week 3")
    assert term.filled("Grade") == ["75"] * 3


def test_a_worksheet_of_two_chapters_and_another_weeks(term):
    term.grade(
        moodle(11, TWO, weak()) | moodle(11, THREE, weak(THREE)), lms=worksheet(11, points="17")
    )
    assert term.filled("Grade") == ["7"]
    term.release("04", "Week 3")
    with pytest.raises(CourseError, match="Download the right one"):
        term.grade(moodle(21, FOUR, perfect(FOUR)), lms=worksheet(11), assignment="Week 3")


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ("1,000", "777.78"),
        ("1.000", "777.78"),
        ("1,000.00", "777.78"),
        ("4.5", "3.5"),
        ("4,5", "3.5"),
    ],
)
def test_blackboards_points(graded, stated, expected):
    title = f"02 Layer norm [Total Pts: {stated} Score] |55"
    header = f'Last Name,Username,"Total [Total Pts: up to 9 Score] |1","{title}"'
    graded.grade(lms=f"{header}\nDoe,adoe,,Needs Grading\n")
    assert graded.filled(title) == [expected]


def test_blackboard_in_another_language_and_its_new_columns(graded):
    title = f"{TWO} [Totaal aantal punten: 18 Score] |55"
    graded.grade(lms=f"Achternaam;Voornaam;Gebruikersnaam;{title}\nDoe;Ann;adoe;\n")
    assert graded.filled(title) == ["14"]
    assert "text, worth no points" in graded.grade(lms="Last Name,Username\nDoe,adoe\n")
    assert graded.filled(TWO) == ["7"]


@pytest.mark.parametrize(
    ("export", "column", "expected"),
    [
        (
            f"LastName,FirstName,ID,Section,{TWO}\n Points Possible,,,,18\nDoe,Ann,101,A,\n",
            TWO,
            "14",
        ),
        (f"My class\nID,Student,{TWO}\n,Points Possible,1.8E+01\n101.0,Ann,\n", TWO, "14"),
        (
            f'Student,ID,{TWO}\n,,Manual Posting\n Points Possible,,"1,000.00"\nAnn,101,\n',
            TWO,
            "777.78",
        ),
        (f"Student;ID;{TWO}\n Points Possible;;1.000,00\nAnn;101;\n", TWO, "777,78"),
        (
            "OrgDefinedId,Username,02 Layer norm Points Grade <Numeric MaxPoints:90 Weight:5>,"
            "End-of-Line Indicator\n#20067930,#adoe,,#\n",
            "02 Layer norm Points Grade <Numeric MaxPoints:90 Weight:5>",
            "70",
        ),
        (f"Student,ID,{TWO}\n,,18\nAnn,101,\n", TWO, "14"),
        (
            f"USERNAME,{TWO} POINTS GRADE <NUMERIC MAX POINTS:90>,END-OF-LINE INDICATOR\n"
            "#adoe,,#\n",
            f"{TWO} POINTS GRADE <NUMERIC MAX POINTS:90>",
            "70",
        ),
        ("OrgDefinedId,End-of-Line Indicator\n#101,#\n", f"{TWO} Points Grade", "7"),
    ],
)
def test_the_forms_of_a_gradebook(graded, export, column, expected):
    graded.grade(lms=export)
    assert graded.filled(column)[-1] == expected
    assert "Indicator" not in export or graded.filled("End-of-Line Indicator") == ["#"]


@pytest.mark.parametrize(
    ("export", "column", "expected"),
    [
        (
            "Identifier,Full name,Username,Grade,Maximum Grade\nParticipant 11,S1 Doe,s1,,90\n",
            "Grade",
            "70",
        ),
        (
            "Week 2\nIdentifier,Full name,Grade,Maximum grade\nParticipant 11,S1 Doe,,90\n",
            "Grade",
            "70",
        ),
        (
            "ID;Vollständiger Name;Status;Bewertung;Bestwertung;Zuletzt geändert\n"
            "Teilnehmer/in11;S1 Doe;Abgegeben;;100,00;-\n",
            "Bewertung",
            "77,78",
        ),
        (
            'ID,Naam,Status,Cijfer,Maximumcijfer\nDeelnemer 11,S1 Doe,Ingestuurd,,"100,00"\n',
            "Cijfer",
            "77,78",
        ),
    ],
)
def test_the_forms_of_a_worksheet(term, export, column, expected):
    term.grade(moodle(11, TWO, perfect()), lms=export)
    assert term.filled(column) == [expected]


@pytest.mark.parametrize(
    ("export", "told"),
    [
        (
            'Identifier,Full name,Grade,Scale\nParticipant 11,A Doe,,"Fail\nPass"\n',
            r"a scale \(Fail, Pass\)",
        ),
        (
            'ID,Naam,Status,Cijfer,Schaal\nDeelnemer 11,A Doe,,,"Zwak\nGoed"\n',
            r"a scale \(Zwak, Goed\)",
        ),
        (canvas((TWO, "n/a")), "out of 'n/a'"),
        (f"Username,{TWO} [Total Pts: 9 Letter] |5\nadoe,\n", "shown as Letter"),
        (
            f"Username,{TWO} Grade Symbol <SelectBox>,End-of-Line Indicator\n#adoe,,#\n",
            "a Grade Symbol",
        ),
        ("a,b\n1,2", "not a Canvas gradebook"),
    ],
)
def test_a_file_that_cannot_take_points_is_refused_by_name(graded, export, told):
    with pytest.raises(CourseError, match=told):
        graded.grade(lms=export)


def test_extra_credit_is_capped_for_moodle_which_would_skip_it(term):
    term.grade(moodle(11, TWO, worked()) | moodle(12, TWO, perfect()))
    term.mark("S1 Doe", 2, extra=1)
    summary = term.grade(lms=worksheet(11, 12, points="9").removesuffix("Yes") + "No")
    assert term.filled("Grade") == ["9", ""] and term.column()["S1 Doe"] == "10"
    assert "Moodle would skip" in summary and "locked this grade" in summary


def test_an_old_file_is_said_to_be_stale(graded):
    assert "stale" not in graded.grade() + graded.grade(lms=canvas((TWO, 9)))
    assert "lms-grades.csv is stale" in graded.grade()


def test_blank_chapters_that_came_along_put_no_zeros_into_later_columns(term):
    files = {f"{who}/{TWO}.ipynb": perfect() for who in ("101", "bo", "cy")}
    files |= {f"{who}/{THREE}.ipynb": blank(THREE) for who in ("101", "bo")}
    term.grade(files | {f"cy/{THREE}.ipynb": weak(THREE)}, lms=canvas((TWO, 9), (THREE, 8)))
    assert (term.filled(TWO)[1], term.filled(THREE)[1]) == ("7", "")


@pytest.mark.parametrize("title", ["Week 3: Layer norm", "Chapter 2"])
def test_a_title_that_comes_near_is_pointed_out(graded, title):
    assert f'column = "{title}"' in graded.grade(lms=canvas(("Chapter 21", 9), (title, 9)))
    assert title not in uploaded(graded) and graded.filled(TWO)[1] == "7"


@pytest.mark.parametrize(
    "form",
    [
        "{user}-54321 - {id} - Ann Doe- 1 March 2026 1015 - f.ipynb",
        "{user}-54321 - {id} - Ann Doe - 1 March 2026 1015/f.ipynb",
        "{user}-54321 - {id}_Ann_Doe_Mar 1, 2026 1015 AM_f.ipynb",
    ],
)
@pytest.mark.parametrize("ids", [("N0123456", "A00123457"), ("adoe", "adoe2")])
def test_brightspace_namesakes_are_matched_by_the_id_in_the_file_name(term, form, ids):
    term.grade(
        {form.format(user=71, id=ids[0]): perfect(), form.format(user=72, id=ids[1]): weak()}
    )
    title = f"{TWO} Points Grade <Numeric MaxPoints:9>"
    term.grade(
        lms=f"OrgDefinedId,Username,Last Name,First Name,{title},End-of-Line Indicator\n"
        "#A00123457,#adoe2,Doe,Ann,,#\n#N0123456,#adoe,Doe,Ann,,#\n"
    )
    assert term.filled(title) == ["4", "7"]
    assert set(term.column("submitted").values()) == {"2026-03-01T10:15:00"}


@pytest.mark.parametrize("sender", ["N0123456_Ann_Doe", "Ann_Doe"])
def test_a_brightspace_grade_does_not_go_to_another_ann(term, sender):
    export = (
        "OrgDefinedId,Username,Last Name,First Name,End-of-Line Indicator\n#N7,#ann,Lee,Ann,#\n"
    )
    if sender.startswith("N0"):
        export += "#N0999999,#adoe,Doe,Ann,#\n"
    summary = term.grade({f"71-5 - {sender}_Mar 1, 2026 1015 AM_f.ipynb": perfect()}, lms=export)
    assert not any(term.filled(f"{TWO} Points Grade")) and "fits no row" in summary


def test_marks_under_a_brightspace_name_that_was_read_as_a_folders_are_kept(term):
    name = "71-5 - N0123456_Ann_Doe_Mar 1, 2026 1015 AM_f"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gptcourse.grading.lms.SYSTEMS", [])
        term.grade({f"{name}.ipynb": worked()})
    term.mark(name, 2)
    term.grade({f"{name}.ipynb": worked()})
    assert term.column() == {"Ann Doe": "9"}


def test_a_retyped_canvas_export_has_the_same_columns_and_students(graded):
    title = "Week 2\uff085\uff09"  # With full-width brackets.
    graded.release("02", "Week 2")
    summary = graded.grade(lms=f"Student,ID,{title}\nOut of,,18\nAnn,101,\n")
    assert graded.filled(title) == ["18", "14"] and "no submission" not in summary


def remarks(term):
    return {row["student"]: row["remark"] for row in read_csv(term.course / "lms-remarks.csv")}


@pytest.mark.parametrize("state", ["Needs Grading", "In Progress", "Needs Marking "])
def test_blackboards_grade_behind_a_new_attempt_is_a_number(graded, state):
    title = f"{TWO} [Total Pts: 9 Score] |5"

    def filled(cell, **options):
        graded.grade(lms=f"Username,{title}\nadoe,{cell}\n", **options)
        return graded.filled(title)[0]

    assert filled("") == filled(f"{state}(7.00)") == "7"
    graded.grade({f"doeann_101_7002_{TWO}.ipynb": weak()})
    assert filled(f"{state}(7.00)") == "4"
    assert filled(f"{state}(5.00)") == f"{state}(5.00)"
    assert filled(f"{state}(5.00)", overwrite=True) == "4"
    assert filled("Exempt(5.00)", overwrite=True) == "Exempt(5.00)"


def test_canvass_late_deduction_is_recognised_and_blocks_no_regrade(term):
    term.grade({f"doeann_LATE_101_7001_{TWO}.ipynb": perfect()}, lms=canvas((TWO, 9)))
    deducted = canvas((TWO, 9), cells="6.10")
    summary = term.grade(lms=deducted)
    assert "1 grade filled in, 0 left out" in summary
    assert "6.10 is 7 less Canvas's late deduction" in summary
    assert term.filled(TWO)[1] == "6.10"
    term.mark("doeann_101", 2)
    for _ in range(2):  # The first file may never be uploaded.
        term.grade(lms=deducted)
        assert term.filled(TWO)[1] == "9"


@pytest.mark.parametrize(
    ("late", "points", "cell", "classmate"),
    [
        ("", 9, "6.10", ""),  # Canvas does not call it late.
        ("LATE_", 9, "6.30", ""),  # This is 90% of the grade, which is not how Canvas deducts.
        ("LATE_", 9, "7.90", ""),
        ("LATE_", 9, "0", ""),
        ("LATE_", 90, "61", ""),  # 70 less 10% of 90, but people type such numbers too.
        ("LATE_", 9, "6.10", "7"),  # Other late work has lost nothing.
    ],
)
def test_what_may_be_the_instructors_own_late_penalty_is_kept(term, late, points, cell, classmate):
    files = {f"doeann_{late}101_7001_{TWO}.ipynb": perfect()}
    files[f"kimbo_LATE_102_7002_{TWO}.ipynb"] = perfect()
    term.grade(files, lms=canvas((TWO, points)) + "Bo Kim,102,A,\n")
    term.mark("doeann_101", 2)
    term.grade(lms=canvas((TWO, points), cells=cell) + f"Bo Kim,102,A,{classmate}\n")
    assert term.filled(TWO)[1] == cell and "kept your" in remarks(term)["doeann_101"]


def test_students_with_no_submission_are_counted_and_listed(term):
    term.release("02", "Week 2")
    files = {
        f"doeann_101_7001_{TWO}.ipynb": perfect(),
        f"roeal_103_7003_{THREE}.ipynb": weak(THREE),
    }
    export = canvas(("Week 2", 9)) + "Bo Kim,102,A,\nAl Roe,103,A,\nLi Wu,104,A,EX\n"
    summary = term.grade(files, lms=export, assignment="Week 2")
    assert "1 grade filled in, 0 left out, 3 students with no submission" in summary
    assert term.filled("Week 2")[1:] == ["7", "", "", "EX"]
    told = remarks(term)
    assert told["Bo Kim"] == told["Al Roe"] and "Canvas leaves a blank out" in told["Bo Kim"]
    assert "keeps EX" in told["Li Wu"] and "enter 0" not in told["Li Wu"]
    term.grade({f"bobby/{TWO}.ipynb": perfect()}, lms=export, assignment="Week 2")
    assert "unless it is one of those that fit no row" in remarks(term)["Bo Kim"]


def test_moodles_blanks_and_the_order_of_its_uploads_are_explained(term):
    summary = term.grade(moodle(11, TWO, perfect()), lms=worksheet(11, 12))
    assert "1 student with no submission. Upload the grades before the feedback zip" in summary
    assert "excludes empty grades" in remarks(term)["S2 Doe"]


@pytest.mark.parametrize(
    ("export", "expected"),
    [
        (
            f"Student,ID,SIS User ID,Section,Notes,Quiz (4),{TWO} (5),Override Score\n"
            "Points Possible,,,,,10,9,\nAnn,101,a1,A,Ill,3,,80\n",
            f"Student,ID,SIS User ID,Section,{TWO} (5)\nPoints Possible,,,,9\nAnn,101,a1,A,7\n",
        ),
        (
            f"Last Name,Username,Quiz [Total Pts: 5 Score] |4,{TWO} |5\nDoe,adoe,3,\n",
            f"Last Name,Username,{TWO} |5\nDoe,adoe,7\n",
        ),
        (
            "Username,Last Name,Quiz Points Grade,End-of-Line Indicator\n#adoe,Doe,3,#\n",
            f"Username,{TWO} Points Grade,End-of-Line Indicator\n#adoe,7,#\n",
        ),
    ],
)
def test_the_upload_cannot_undo_newer_grades_in_other_columns(graded, export, expected):
    graded.grade(lms=export)
    assert (graded.course / "lms-grades.csv").read_text() == expected
