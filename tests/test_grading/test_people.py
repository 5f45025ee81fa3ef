"""Whose a hand-in is."""

import pytest

from gptcourse.notebook.locations import notebooks
from gptref import CourseError
from terms import THREE, TWO, blank, perfect, weak, worked, zipped

FILE = f"{TWO}.ipynb"
SOLVED = notebooks("solutions")[TWO].read_bytes()


def canvas_export(*people):
    rows = "".join(f'"{name}",{user},\n' for name, user in people)
    return f"Student,ID,{TWO}\n Points Possible,,9\n{rows}"


def worksheet(*people, group=False):
    header = "Identifier,Full name,Email address,Status" + ",Group" * group + ",Grade,Maximum Grade"
    rows = [
        ",".join([f"Participant {p[0]}", *p[1:3], "Submitted", *p[3:], "", "9.00"]) for p in people
    ]
    return "\n".join([header, *rows])


def moodle(name, participant, content, chapter=TWO):
    return {f"{name}_{participant}_assignsubmission_file/{chapter}.ipynb": content}


def blackboard(who, day=1, word="attempt", file=f"_{FILE}"):
    return f"{who}_{word}_2026-03-0{day}-09-30-00{file}"


@pytest.mark.parametrize("order", [1, -1])
def test_a_renamed_student_is_one(term, order):
    old = term.download({f"okafornia_101_700001_{FILE}": weak()})
    new = term.download({f"abarania_101_700050_{FILE}": perfect()})
    for download in [old, new][::order]:
        term.grade(download, lms=canvas_export(("Abara, Nia", 101)))
    assert term.column() == {"okafornia_101": "7"} and term.filled(TWO) == ["9", "7"]
    assert term.sql("select id, last_name from student") == [("okafornia_101", "Abara")]


@pytest.mark.parametrize("folder", ["foxfinn_106", "106", "Finn Fox"])
@pytest.mark.parametrize("is_beside", [True, False])
def test_an_emailed_notebook_is_its_students(term, folder, is_beside):
    canvas = {"foxfinn_106_70001_a.pdf": b"%PDF", f"kimbo_102_70002_{FILE}": weak()}
    emailed = {f"{folder}/{FILE}": perfect()}
    for files in [canvas | emailed] if is_beside else [canvas, emailed]:
        term.grade(files, lms=canvas_export(("Fox, Finn", 106), ("Kim, Bo", 102)))
    assert term.column() == {"foxfinn_106": "7", "kimbo_102": "4"}
    assert term.filled(TWO) == ["9", "7", "4"]


def test_an_emailed_notebook_is_joined_with_no_class_list(term):
    term.grade({f"foxfinn_106_70001_{FILE}": weak()})
    term.grade({f"foxfinn_106/{FILE}": perfect()})
    assert term.column() == {"foxfinn_106": "7"}
    assert "only its file's time" in term.row("foxfinn_106", "notes")[0]


def test_the_instructor_can_say_that_two_are_one_and_take_it_back(term):
    export = canvas_export(("Fox, Finn", 106))
    term.grade({f"foxfinn_106_70001_{THREE}.ipynb": perfect(THREE)})
    assert "finn, 02_layernorm: left out: fits no row" in term.grade(
        {f"finn/{FILE}": worked()}, lms=export
    )
    term.mark("finn", 2)
    term.comment("finn", "Good.")
    term.declare(under="same", line='finn = "106"')
    assert "was listed under finn" in term.grade(lms=export)
    assert term.column() == {"foxfinn_106": "9"} and term.filled(TWO) == ["9", "9"]
    assert "Good." in (term.course / "feedback" / "foxfinn_106.html").read_text("utf-8")
    assert not [*term.course.glob("*/finn*")] and term.in_gradebook("foxfinn_106")[1] == 2
    settings = term.course / "course.toml"
    settings.write_text(settings.read_text().replace('finn = "106"', ""))
    assert "still holds 9" in term.grade(lms=term.course / "lms-grades.csv")
    assert term.column() == {"finn": "9"}


def test_namesakes_in_two_moodle_downloads_are_two(term):
    term.grade(moodle("Wei Wang", 11, worked()))
    term.mark("Wei Wang", 2)
    term.grade(moodle("Wei Wang", 12, worked(wrong=["LayerNorm"])))
    assert term.column() == {"Wei Wang (11)": "9", "Wei Wang (12)": ""}
    term.mark("Wei Wang (12)", 0)
    term.grade(lms=worksheet((12, "Wei Wang", ""), (11, "Wei Wang", "")))
    assert term.filled("Grade") == ["4", "9"]


def test_a_moodle_name_is_one_person_from_week_to_week_unless_it_is_two(term):
    week_2 = (
        moodle("Bo Kim", 10, weak())
        | moodle("Wei Wang", 11, perfect())
        | moodle("Wei Wang", 12, weak())
    )
    term.grade(week_2)
    week_3 = moodle("Bo Kim", 20, weak(THREE), THREE) | moodle("Bo Kim", 20, weak())
    summary = term.grade(week_3 | moodle("Wei Wang", 21, perfect(THREE), THREE))
    assert term.column(chapter=THREE) == {"Bo Kim": "3", "Wei Wang (21)": "6"}
    assert "Some of Wei Wang (11), Wei Wang (12), Wei Wang (21) may be one" in summary
    term.declare(under="same", line='"Wei Wang (21)" = "Wei Wang (11)"')  # A wrong guess.
    term.grade(lms=worksheet((11, "Wei Wang", "a@x.edu"), (12, "Wei Wang", "b@x.edu")))
    summary = term.grade(lms=worksheet((21, "Wei Wang", "b@x.edu"), (22, "Wei Wang", "a@x.edu")))
    assert "are two rows of your roster or LMS file" in summary
    assert term.column(chapter=THREE) == {"Bo Kim": "3", "Wei Wang (12)": "6"}
    assert term.filled("Grade") == ["6.75", ""]


def test_a_rename_and_blind_marking_in_moodle(term):
    term.grade(moodle("Nia Okafor", 11, weak()))
    term.grade(moodle("Nia Abara", 11, perfect()))
    assert term.column() == {"Nia Okafor": "7"}
    term.grade(
        moodle("Participant", 31, weak(THREE), THREE)
        | moodle("Participant", 32, perfect(THREE), THREE)
    )
    term.grade(
        lms="Identifier,Status,Grade,Maximum Grade\nParticipant 32,,,8\nParticipant 31,,,8\n"
    )
    assert term.filled("Grade") == ["6", "3"]


GROUPED = worksheet(
    (11, "Ann Doe", "", "Pair A"),
    (12, "Bo Kim", "", "Pair A"),
    (13, "Cy Roe", "", "Pair B"),
    group=True,
)


def test_a_moodle_groups_id_is_no_participants(term):
    plain = worksheet((11, "Ann Doe", ""), (12, "Bo Kim", ""), (13, "Cy Roe", ""))
    term.release("02", "Week 2")
    summary = term.grade(moodle("Pair A", 13, worked()), lms=plain, assignment="Week 2")
    assert term.filled("Grade") == ["", "", ""] and "if it is a group" in summary
    term.mark("Pair A", 1)
    term.grade(lms=GROUPED)
    assert term.filled("Grade") == ["8", "8", ""] and term.column() == {
        "Ann Doe": "8",
        "Bo Kim": "8",
    }


def test_a_group_is_marked_once_and_a_member_can_differ(term):
    term.grade(moodle("Pair A", 13, worked()), GROUPED)
    term.mark("Ann Doe", 2)
    term.grade()
    assert term.column() == {"Ann Doe": "9", "Bo Kim": "9", "Cy Roe": ""}
    term.mark("Bo Kim", 1)
    term.grade()
    assert term.column() == {"Ann Doe": "9", "Bo Kim": "8", "Cy Roe": ""}


ROSTER = "username,name,id,group\nadoe,Ann Doe,101,Team 1\n"
ROSTER += "bkim,Bo Kim,102,Team 1\ncroe,Cy Roe,1,Team 2\n"


@pytest.mark.parametrize(
    "name",
    [
        f"team1_101_55001_{FILE}",
        "team_1_101_55001_10_x.ipynb",
        f"Team 1/{FILE}",
        f"Team 1-Ann Doe_11_assignsubmission_file/{FILE}",
        f"Team 1_7_assignsubmission_file/{FILE}",
        blackboard("HW2_Team 1"),
        f"13001-80551 - Team 1 - Mar 1, 2026 905 PM - {FILE}",
    ],
)
def test_a_rosters_groups_serve_every_system(term, name):
    term.grade(
        {name: perfect()},
        ROSTER,
        canvas_export(("Doe, Ann", 101), ("Kim, Bo", 102), ("Roe, Cy", 1)),
    )
    assert term.column() == {"adoe": "7", "bkim": "7", "croe": ""}
    assert term.filled(TWO) == ["9", "7", "7", ""]


def test_next_months_groups_do_not_move_this_months_grades(term):
    term.release("02", "Week 2")
    term.grade({f"Team 1/{FILE}": perfect()}, ROSTER)
    regrouped = ROSTER.replace("102,Team 1", "102,Team 2").replace(",1,Team 2", ",1,Team 1")
    term.grade({f"Team 1/{THREE}.ipynb": perfect(THREE)}, regrouped)
    assert term.column() == {"adoe": "7", "bkim": "7", "croe": ""}
    assert term.column(chapter=THREE) == {"adoe": "6", "bkim": "", "croe": "6"}
    assert "--regroup" in term.grade(roster=regrouped, assignment="Week 2")
    assert term.column() == {"adoe": "7", "bkim": "7", "croe": ""}
    term.grade(assignment="Week 2", regroup=True)
    assert term.column() == {"adoe": "7", "bkim": "", "croe": "7"}


def test_one_members_hand_in_is_the_groups_only_if_declared_so(term):
    summary = term.grade({f"doeann_101_55001_{FILE}": perfect()}, ROSTER)
    assert (
        term.column() == {"doeann_101": "7", "bkim": "", "croe": ""} and "groups = true" in summary
    )
    term.declare(under=f'assignments."{TWO}"', line="groups = true")
    term.grade()
    assert term.column() == {"doeann_101": "7", "bkim": "7", "croe": ""}


def test_canvas_names_with_numbers_links_and_typed_text(term):
    files = {
        f"team_1_101_55001_{FILE}": perfect(),
        f"red_team_102_55002_{FILE}": weak(),
        "roeal_103_link.html": b"<html>",
        "team_2_LATE_104_text.html": b"<html>",
        "leeana_7_55003_10_final.ipynb": weak(),
        "itoken_108_55004_20231234_hw.ipynb": weak(),
    }
    people = [(f"Someone {n}", n) for n in (1, 101, 102, 103, 104, 7, 108)]
    assert "as Canvas" in term.grade(files, lms=canvas_export(*people))
    assert term.filled(TWO) == ["9", "", "7", "4", "", "", "4", "4"]
    assert term.row("roeal_103", "status", "notes")[0] == "unreadable"
    assert "a link" in term.row("roeal_103", "notes")[0]
    assert term.row("team_2_104", "status", "late") == ("unreadable", "late")


RECEIPT = {blackboard("HW_2_j_smith", file=".txt"): b"Name: Jo Smith (j_smith)\r\nAssignment: HW_2"}


@pytest.mark.parametrize(
    ("title", "earlier", "beside", "roster", "status"),
    [
        ("HW2", ["smith", "bkim"], {}, "username\nsmith\nj_smith\nbkim\n", "graded"),
        ("Week_two", ["adoe", "bkim"], {}, None, "graded"),
        ("HW_2", [], RECEIPT, None, "graded"),
        ("Week_two", [], {}, "username\nj_smith\n", "graded"),
        ("HW2", [], {blackboard("HW2_j_jones"): weak()}, None, "graded"),
        ("HW2", [], {}, None, "flagged"),
    ],
)
def test_a_blackboard_username_with_an_underscore(term, title, earlier, beside, roster, status):
    if earlier:
        term.grade({blackboard(f"{title}_{user}"): weak() for user in earlier})
    term.grade({blackboard(f"{title}_j_smith"): perfect()} | beside, roster)
    assert term.row("j_smith", "total", "status") == ("7", status)
    assert [student for student, total in term.column().items() if total == "7"] == ["j_smith"]


def test_a_blackboard_name_that_fits_two_is_held_until_more_is_known(term):
    export = f"Username,{TWO} [Total Pts: 9 Score] |5\nsmith,\nj_smith,\nbkim,\n"
    alone = {blackboard("HW_j_smith"): worked()}
    term.grade(alone, lms=export)
    term.mark("j_smith", 2)
    assert "may be j_smith or smith" in term.grade(lms=export)
    assert term.filled(f"{TWO} [Total Pts: 9 Score] |5") == ["", "", ""]
    term.grade(alone | {blackboard("HW_j_bkim"): weak()}, lms=export)
    assert term.filled(f"{TWO} [Total Pts: 9 Score] |5") == ["9", "", "4"]
    assert term.column() == {"smith": "9", "bkim": "4"}


@pytest.mark.parametrize("word", ["poging", "Versuch", "tentative", "尝试"])
def test_blackboard_in_another_language(term, word):
    files = {blackboard("HW2_adoe", day, word): each for day, each in [(1, weak()), (2, perfect())]}
    files |= {
        blackboard("HW2_bkim", 1, word): weak(),
        blackboard("HW2_bkim", 1, word, ".txt"): b"Naam",
    }
    files |= {blackboard("HW2_croe", 1, word, ".txt"): b"Naam"}
    assert "as Blackboard" in term.grade(files)
    assert term.column() == {"adoe": "7", "bkim": "4", "croe": ""}
    assert list(term.column("status").values()) == ["graded", "graded", "unreadable"]


@pytest.mark.parametrize("wrapper", ["hw2/submissions/", "a/b/c/", "Week 2/"])
def test_folders_around_a_download(term, wrapper):
    term.grade(
        {f"{wrapper}doeann_101_55001_{FILE}": perfect(), f"{wrapper}kimbo_102_55002_{FILE}": weak()}
    )
    assert term.column() == {"doeann_101": "7", "kimbo_102": "4"}


@pytest.mark.parametrize("wrapper", ["", "submissions/", "hw2/submitted/"])
def test_loose_notebooks_are_a_student_each(term, wrapper):
    term.grade({f"{wrapper}ann.ipynb": perfect(), f"{wrapper}bo.ipynb": weak()})
    assert term.column() == {"ann": "7", "bo": "4"}


@pytest.mark.parametrize("names", [["ann", "bo"], [f"{TWO}_ann", f"{TWO}_bo", TWO]])
def test_one_folder_of_loose_notebooks_is_refused_before_anything_is_written(new_term, names):
    with pytest.raises(CourseError, match="holds one folder, hw2, with"):
        new_term.grade({f"hw2/{name}.ipynb": perfect() for name in names})
    assert not new_term.course.exists()


@pytest.mark.parametrize("is_zipped", [True, False])
@pytest.mark.parametrize(
    ("files", "total"),
    [
        ({"chapters/": weak(), "solutions/": SOLVED}, "4"),
        ({"chapters/": blank(), "solutions/": SOLVED}, "0"),
        ({"chapters/": blank(), "my-work/": weak(), "my-work/solutions/": SOLVED}, "4"),
        ({"": weak(), "z/": SOLVED}, "4"),
        ({"my-work/": weak(), "my-work/backups/": perfect()}, "4"),
        ({"my-work/": blank(), "my-work/backups/": perfect()}, "7"),
    ],
)
def test_of_several_copies_the_learners_is_graded(term, files, total, is_zipped):
    files = {f"{folder}{FILE}": content for folder, content in files.items()}
    term.grade(
        {"ann/all.zip": zipped(files)} if is_zipped else {f"ann/{k}": v for k, v in files.items()}
    )
    assert term.column() == {"ann": total} and term.row("ann", "status") != ("flagged",)


def test_two_copies_that_score_differently_stay_out_of_the_lms_file(term):
    files = {f"101/{FILE}": weak(), f"101/{TWO}-Copy1.ipynb": perfect()}
    summary = term.grade(files, lms=canvas_export(("Doe, Ann", 101)))
    assert "2 different copies" in summary and term.filled(TWO) == ["9", ""]
    graded = term.column()["101"]
    term.follow(summary)
    term.grade(lms=canvas_export(("Doe, Ann", 101)))
    assert {graded, term.filled(TWO)[1]} == {"4", "7"}


@pytest.mark.parametrize("joint", [" - ", "/"])
def test_brightspace(term, joint):
    def attempt(who, time):
        return f"{who} - {time}{joint}{FILE}"

    files = {
        attempt("13001-80551 - Jane Doe", "Mar 1, 2026 905 PM"): perfect(),
        attempt("13001-80551 - Jane Doe", "Mar 1, 2026 1130 AM"): weak(),
        attempt("13002-80551 - Jane Doe", "Feb 28, 2026 1205 AM"): weak(),
        attempt("13003-80551 - Bo Kim-Lee", "2 mrt 2026 2105"): weak(),
        "index.html": b"<html>",
    }
    title = f"{TWO} Points Grade <Numeric MaxPoints:90 Weight:10>"
    export = f"OrgDefinedId,Username,Last Name,First Name,{title},End-of-Line Indicator\n"
    export += (
        "#1,#jdoe,Doe,Jane,,#\n#2,#jdoe2,Doe,Jane,,#\n#3,#bk,Kim-Lee,Bo,,#\n#13003,#cy,Roe,Cy,,#\n"
    )
    summary = term.grade(files, lms=export)
    assert "as Brightspace" in summary and term.filled(title) == ["", "", "40", ""]
    assert term.column("submitted") == {
        "Bo Kim-Lee": "2026-03-02T21:05:00",
        "Jane Doe (13001)": "2026-03-01T21:05:00",
        "Jane Doe (13002)": "2026-02-28T00:05:00",
    }
    term.follow(summary[summary.index("Jane Doe (13001), ") :].replace("THEIR ID", "jdoe"))
    term.grade(lms=export)
    assert term.filled(title) == ["70", "", "40", ""]


GRADESCOPE = """---
submission_9001:
  :submitters:
  - :name: Ann Doe
    :sid: 0123
    :email: adoe@x.edu
  :created_at: 2026-03-01 21:05:00.123456000 Z
  :results: !ruby/hash:ActiveSupport::HashWithIndifferentAccess {}
submission_9002:
  :submitters:
  - {":name": Bo Kim, ":sid": , ":email": bkim@x.edu}
  - {":name": Cy Roe, ":sid": '77', ":email": cy@y.edu}
  :created_at: 2026-03-01 12:00:00.000000000 -08:00
"""


def test_gradescope(term):
    files = {
        f"assignment_77_export/submission_9001/{FILE}": weak(),
        f"assignment_77_export/submission_9002/{FILE}": worked(),
        f"assignment_77_export/submission_9003/{FILE}": worked(),
    }
    with pytest.raises(CourseError, match="without its submission_metadata.yml"):
        term.grade(files)
    assert "as Gradescope" in term.grade(
        files | {"assignment_77_export/submission_metadata.yml": GRADESCOPE}
    )
    assert "names nobody" in term.not_graded()[f"assignment_77_export/submission_9003/{FILE}"]
    term.mark("77", 2)
    term.grade(
        lms=f"Student,ID,SIS User ID,SIS Login ID,{TWO}\n"
        "A. Doe,1,123,,\nB. Kim,2,5,bkim,\nC. Roe,3,77,,\n"
    )
    assert term.column() == {"0123": "4", "77": "9", "bkim@x.edu": "9"}
    assert term.filled(TWO) == ["4", "9", "9"]
    assert term.row("77", "submitted", "name") == ("2026-03-01T20:00:00", "C. Roe")


def test_ids_that_differ_by_a_mark_are_two_people(term):
    export = f"Username,{TWO}\njsmith,\nj_smith,\nj.smith,\n"
    term.grade({f"j_smith/{FILE}": perfect(), f"jsmith/{FILE}": weak()}, lms=export)
    assert term.filled(TWO) == ["4", "7", ""]


def test_a_name_that_fits_two_rows_gets_neither(term):
    export = canvas_export(("Wang, Wei", 1), ("Wang, Wei", 2), ("Li, Wei", 3), ("Wei, Li", 4))
    summary = term.grade({f"Wei Wang/{FILE}": perfect(), f"Li Wei/{FILE}": weak()}, lms=export)
    assert (
        term.filled(TWO) == ["9", "", "", "", "4"]
        and "Wei Wang, 02_layernorm: left out: may be" in summary
    )


@pytest.mark.parametrize(
    "names",
    [
        ["ann_02_03_work.ipynb", "bo_02_03_work.ipynb"],
        ["ann_2026_10010_work.ipynb", "bo_2026_10010_work.ipynb"],
        ["ann/hw_2026_10010_work.ipynb", "bo/hw_2026_10010_work.ipynb"],
        ["ann/ann_12345_2026_work.ipynb", "bo/bo_12346_2026_work.ipynb"],
    ],
)
def test_numbers_in_students_own_file_names_are_not_canvass(term, names):
    summary = term.grade(dict(zip(names, [perfect(), weak()], strict=True)))
    assert "as plain folders" in summary and list(term.column().values()) == ["7", "4"]


def test_a_groups_name_that_holds_part_of_a_participants_is_not_them(term):
    term.release("02", "Week 2")
    term.grade(
        moodle("Lions", 13, perfect()), lms=worksheet((13, "Li Wei", "")), assignment="Week 2"
    )
    assert term.filled("Grade") == [""]


def test_a_rosters_numbers_that_are_others_canvas_ids_join_nobody(term):
    files = {f"wangli_1_70001_{FILE}": perfect(), f"wangwei_2_70002_{FILE}": weak()}
    term.grade(files, "id,name\n1,Wei Wang\n2,Li Wang\n")
    assert term.column("name") == {"wangli_1": "Li Wang", "wangwei_2": "Wei Wang"}
