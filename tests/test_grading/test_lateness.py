"""Due dates, extensions, the time zone and the late policy."""

import shutil
import sys
from datetime import UTC, datetime
from itertools import permutations

import pytest

from gptcourse.grading.config import read_due
from gptref import CourseError
from terms import THREE, TWO, Term, perfect, weak, zipped

FILE = f"{TWO}.ipynb"
CANVAS = "Student,ID,Week 2\n Points Possible,,9\nAnn Doe,101,\n"


@pytest.fixture
def term(term):
    """Due at 23:59 on 1 March in New York, which is 04:59 on the 2nd in UTC."""
    term.declare('time_zone = "America/New_York"')
    assert "Due 2026-03-01 23:59:00, America/New_York." in term.release(
        "02", "Week 2", "2026-03-01 23:59"
    )
    return term


def stamped(time, content=None, student="ann"):
    return {f"{student}/{TWO}/{FILE}": content or perfect(), f"{student}/{TWO}/timestamp.txt": time}


def worksheet(*times):
    rows = [f'Participant {11 + n},S{n} Doe,,9,"{time}",-' for n, time in enumerate(times)]
    header = (
        "Identifier,Full name,Grade,Maximum Grade,Last modified (submission),Last modified (grade)"
    )
    return "\n".join([header, *rows])


def moodle(number, content):
    return {f"S{number} Doe_{11 + number}_assignsubmission_file/{FILE}": content}


def test_the_due_date_is_nbgraders_own_and_follows_the_zone(term):
    with term.nbgrader() as book:
        assert book.find_assignment(TWO).duedate == datetime(2026, 3, 2, 4, 59)
    settings = term.course / "course.toml"
    settings.write_text(settings.read_text().replace('"America/New_York"\n#', '"Asia/Tokyo"\n#', 1))
    term.grade(stamped("2026-03-01 15:00:00 UTC"))
    assert term.row("ann", "late", "submitted") == ("late", "2026-03-02T00:00:00")
    with term.nbgrader() as book:
        book.update_or_create_assignment(TWO, duedate="2026-03-09 00:00:00 UTC")
    summary = term.grade()
    assert term.row("ann", "late") == ("",) and "as was set in nbgrader" in summary
    assert "7 of 9, late -> 7 of 9" in summary


@pytest.mark.parametrize(
    ("time", "late"),
    [
        ("2026-03-01 23:58:00.000000 -0500", ""),
        ("2026-03-02 00:00:00.000000 -0500", "late"),
        ("2026-03-02 04:58:00.000000 UTC", ""),
        ("2026-03-02 04:58:00", ""),
        ("2026-03-02 06:00:00.000000 +0100", "late"),
        ("2026-03-01 21:00:00.000000 America/Los_Angeles", "late"),
        ("2026-03-01T23:58:00-05:00", ""),
    ],
)
def test_nbgraders_timestamps(term, time, late):
    term.grade(stamped(time))
    assert term.row("ann", "late", "status") == (late, "graded")


def test_a_timestamp_that_cannot_be_read_is_flagged(term):
    term.declare(under="late", line="share_per_day = 0.1")
    term.grade(stamped("soon"))
    assert term.row("ann", "status", "total") == ("flagged", "")


def test_blackboards_times_are_the_courses_own(term):
    times = {"ann": "2026-03-01-23-58-00", "bo": "2026-03-02-00-30-00"}
    term.grade({f"HW_{who}_attempt_{time}_{FILE}": perfect() for who, time in times.items()})
    assert term.column("late") == {"ann": "", "bo": "late"}


def test_an_extension_granted_in_nbgrader_or_in_course_toml(term):
    term.grade(
        stamped("2026-03-03 12:00:00 UTC") | stamped("2026-03-03 12:00:00 UTC", student="bo")
    )
    assert term.column("days_late") == {"ann": "2", "bo": "2"}
    with term.nbgrader() as book:
        book.grant_extension(TWO, "ann", days=2)
    term.declare(under='assignments."Week 2"', line="extensions = { bo = 1, nobody = 3 }")
    assert 'extension for "nobody" in course.toml fits nobody' in term.grade()
    assert term.column("days_late") == {"ann": "", "bo": "1"}
    term.grade(stamped("2026-03-03 13:00:00 UTC", weak()))
    assert term.row("ann", "total", "late") == ("4", "")


def test_the_late_policy_has_its_own_column(term):
    times = ["02 05:10", "02 05:20", "03 05:00", "30 00:00"]
    files = [stamped(f"2026-03-{time}:00 UTC", student=str(n)) for n, time in enumerate(times)]
    term.grade({name: content for each in files for name, content in each.items()})
    assert {*term.column("late_penalty").values()} == {""}
    term.declare(under="late", line="grace_minutes = 15\nshare_per_day = 0.1")
    assert "the late policy" in term.grade()
    assert list(term.column("late_penalty").values()) == ["0", "0.7", "1.4", "7"]
    assert list(term.column().values()) == ["7", "6.3", "5.6", "0"]
    assert {*term.column("auto_score").values()} == {"7"}
    assert "Late by 2 days" in (term.course / "feedback" / "2.html").read_text("utf-8")


def test_no_penalty_is_guessed_where_canvas_gives_no_time(term):
    term.declare(under="late", line="share_per_day = 0.5")
    summary = term.grade({f"doeann_LATE_101_7001_{FILE}": perfect()}, lms=CANVAS)
    assert (
        term.row("doeann_101", "total", "status") == ("", "flagged")
        and term.filled("Week 2")[1] == ""
    )
    term.follow(summary.replace("YYYY-MM-DDTHH:MM", "2026-03-02T10:00"))
    term.grade(lms=CANVAS)
    assert term.filled("Week 2")[1] == "3.5"


@pytest.mark.parametrize(
    "times",
    [
        ("Sunday, 1 March 2026, 11:58 PM", "Monday, 2 March 2026, 12:01 AM"),
        ("Sunday, March 1, 2026, 11:58 PM", "Monday, March 2, 2026, 12:01 AM"),
        ("Sonntag, 1. März 2026, 23:58", "Montag, 2. März 2026, 00:01"),
        ("2026-03-01 23:58", "3/13/2026 0:01"),
    ],
)
def test_moodles_times_come_from_its_worksheet(term, times):
    assert "Moodle's times come with its worksheet" in term.grade(
        moodle(0, perfect()) | moodle(1, weak())
    )
    term.grade(lms=worksheet(*times))
    term.grade()
    assert term.column("late") == {"S0 Doe": "", "S1 Doe": "late"}


def test_a_date_with_two_readings_is_not_taken(term):
    assert "not shown as late: S0 Doe" in term.grade(
        moodle(0, perfect()), lms=worksheet("3/1/2026 21:05")
    )


ON_TIME, LATE = "1 March 2026, 9:00 AM", "3 March 2026, 9:00 PM"


@pytest.fixture
def week(term):
    """Downloads of 2, 5 and 7 March, each with its worksheet. Before the second, S0 mended their
    notebook, and S1 only added a file. Each late day costs a tenth."""
    term.declare(under="late", line="share_per_day = 0.1")
    first = moodle(0, weak()) | moodle(1, perfect()) | moodle(2, weak())
    second = first | moodle(0, perfect()) | {"S1 Doe_12_assignsubmission_file/data.csv": b"%PDF"}
    pairs = []
    for day, files, time in [(2, first, ON_TIME), (5, second, LATE), (7, second, LATE)]:
        path = term.folder / f"{day}.zip"
        path.write_bytes(zipped(files, datetime(2026, 3, day, tzinfo=UTC).timestamp()))
        pairs.append((path, worksheet(time, time, ON_TIME)))
    return pairs


@pytest.mark.parametrize("are_together", [True, False])
@pytest.mark.lengthy
def test_moodles_downloads_and_worksheets_in_any_order(term, week, tmp_path, are_together):
    for number, order in enumerate(list(permutations(week))[::2]):
        other = Term(tmp_path / str(number))
        shutil.copytree(term.course, other.course)
        for download, sheet in order:
            other.grade(download, lms=sheet if are_together else None, assignment="Week 2")
        for _, sheet in order:
            other.grade(lms=sheet)
        assert other.filled("Grade") == ["5.6", "7", "4"]
        assert {*other.column("status").values()} == {"graded"}


@pytest.mark.parametrize(("downloads", "sheet"), [([0], 1), ([0, 1], 0)], ids=["newer", "older"])
def test_a_worksheet_from_another_time_than_the_download_gives_no_grade(
    term, week, downloads, sheet
):
    for index in downloads:
        term.grade(week[index][0], assignment="Week 2")
    assert "and the worksheet again" in term.grade(lms=week[sheet][1])
    assert term.filled("Grade")[::2] == ["", "4"]
    term.grade(week[1][0], lms=week[1][1], assignment="Week 2")
    assert term.filled("Grade")[::2] == ["5.6", "4"]


@pytest.mark.parametrize(
    ("table", "value", "grade"),
    [("ignore", '"why"', "4"), ("handed_in", "2026-03-01T10:00:00", "7")],
)
def test_a_line_about_a_hand_in_outlasts_the_next_download(term, week, table, value, grade):
    for download, sheet in week[:2]:
        term.grade(download, lms=sheet, assignment="Week 2")
    term.declare(under=table, line=f'"{term.row("S0 Doe", "handin")[0]}" = {value}')
    term.grade(week[2][0], lms=week[2][1], assignment="Week 2")
    assert term.filled("Grade")[0] == grade


def test_one_declared_time_serves_all_the_files_of_a_hand_in(term):
    term.release("02,03", "Week 2", "2026-03-01 23:59")
    term.declare(under="late", line="share_per_day = 0.5")
    files = {
        "doeann_LATE_101_7001_a.ipynb": perfect(),
        "doeann_LATE_101_7002_b.ipynb": perfect(THREE),
    }
    term.follow(term.grade(files, lms=CANVAS).replace("YYYY-MM-DDTHH:MM", "2026-03-02T10:00"))
    term.grade()
    assert term.column("late_penalty", THREE) == {"doeann_101": "3"}
    assert term.column() == {"doeann_101": "3.5"}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows keeps its zone in the registry")
def test_a_due_date_with_no_zone_declares_this_machines(new_term, monkeypatch):
    monkeypatch.setenv("TZ", "America/New_York")
    summary = new_term.release("02", "Week 2", "2026-03-01 23:59")
    assert "this machine's was written there" in summary
    assert 'time_zone = "America/New_York"' in (new_term.course / "course.toml").read_text()
    monkeypatch.setenv("TZ", "Asia/Tokyo")  # The instructor travels, and the course does not.
    assert "America/New_York" in new_term.release("03", "Week 3", "2026-03-08 23:59")
    new_term.grade(stamped("2026-03-01 21:00:00 -0500"))
    assert new_term.row("ann", "late", "submitted") == ("", "2026-03-01T21:00:00")


def test_a_due_date_with_no_assignment_follows_a_corrected_zone(term):
    term.set_zone("UTC")
    term.release("03", due="2026-03-01 23:59")
    term.grade({f"HW_ann_attempt_2026-03-01-21-00-00_{THREE}.ipynb": perfect(THREE)})
    term.set_zone("America/New_York")
    assert "No earlier grade changed" in term.grade() and term.column("late", THREE) == {"ann": ""}


def test_with_no_zone_a_penalty_that_depends_on_it_is_held_back(term):
    term.set_zone(None)
    term.declare(under="late", line="share_per_day = 0.1")
    times = {"early": "02-20 12:00", "close": "03-01 20:00", "after": "03-02 02:00"}
    files = [stamped(f"2026-{time}:00 UTC", student=who) for who, time in times.items()]
    term.grade({name: content for each in files for name, content in each.items()})
    assert term.column() == {"early": "7", "close": "", "after": ""}
    assert "time_zone" in term.report()
    term.set_zone("Asia/Tokyo")
    term.grade()
    assert term.column() == {"early": "7", "close": "6.3", "after": "6.3"}


@pytest.mark.parametrize(
    ("due", "extension", "time", "days_late"),
    [
        # The clocks go back on Sunday 1 November, so that day has 25 hours.
        ("2026-10-31 23:59", 2, "2026-11-02 23:30:00 -0500", ""),
        ("2026-10-31 23:59", 2, "2026-11-03 00:30:00 -0500", "1"),
        ("2026-10-31 23:59", 0, "2026-11-01 23:30:00 -0500", "1"),
        ("2026-10-31 23:59", 0, "2026-11-02 00:00:00 -0500", "2"),
        ("2026-10-31 23:59", 1.5, "2026-11-02 11:58:00 -0500", ""),
        # They go forward on Sunday 8 March, so that day has 23.
        ("2026-03-07 23:59", 1, "2026-03-09 00:30:00 -0400", "1"),
        ("2026-03-07 23:59", 0, "2026-03-09 00:30:00 -0400", "2"),
    ],
)
def test_days_are_days_on_the_calendar(term, due, extension, time, days_late):
    term.release(assignment="Week 2", due=due)
    term.declare(under='assignments."Week 2"', line=f"extensions = {{ ann = {extension} }}")
    term.grade(stamped(time))
    assert term.row("ann", "days_late") == (days_late,)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("2026-03-01 23.59", "2026-03-01T23:59:00"),
        ("2026-03-01 9h05", "2026-03-01T09:05:00"),
        (" 2026-03-01T23:59:30 ", "2026-03-01T23:59:30"),
        ("2026-03-01 23:59 UTC", "2026-03-01T23:59:00+00:00"),
        ("2026-03-01 23:59-05:00", "2026-03-01T23:59:00-05:00"),
        ("2026-03-01", "2026-03-01T23:59:59"),
    ],
)
def test_a_due_date_as_people_type_it(typed, meant):
    assert read_due(typed).isoformat() == meant


@pytest.mark.parametrize(
    "typed",
    ["9999-12-31", "0001-01-01", "2026-03-01 23:59.30", "2026-03-01 23,5", "2026-03-01-05:00",
     "2026-03-01 11:59 PM", "2026-02-30", "2026-03-01 17-00", "2026-03-01 09-15", "01/03/2026"],
)  # fmt: skip
def test_a_due_date_that_may_be_misread_is_refused(term, typed):
    with pytest.raises(CourseError, match="is not a time"):
        term.release(assignment="Week 2", due=typed)


def test_under_a_late_policy_work_with_no_time_has_no_total_until_it_is_given_one(term):
    term.declare(under="late", line="share_per_day = 0.1")
    term.grade({f"101/{FILE}": perfect(), f"kimbo_102_70001_{FILE}": weak()}, lms=CANVAS)
    assert term.column() == {"101": "", "kimbo_102": "4"} and term.filled("Week 2")[1] == ""
    advice = term.report().replace("YYYY-MM-DDTHH:MM", "2026-03-02T10:00")
    assert "right as it stands" not in advice
    term.declare(under="checked", line=f'"{term.column("handin")["101"]}" = "fine"')
    assert "does not settle" in term.grade() and term.column()["101"] == ""
    term.follow(advice)
    term.grade(lms=CANVAS)
    assert term.filled("Week 2")[1] == "6.3"


def test_moodles_drafts_and_extensions_are_flagged(term):
    term.declare(under="late", line="share_per_day = 0.1")
    statuses = [
        "Submitted for grading",
        "Draft (not submitted)",
        "Submitted for grading - Extension granted until: Friday, 6 March 2026, 12:00 AM",
    ]
    rows = [
        f'Participant {11 + n},S{n} Doe,"{text}",,9,"{LATE}"' for n, text in enumerate(statuses)
    ]
    header = "Identifier,Full name,Status,Grade,Maximum Grade,Last modified (submission)"
    sheet = "\n".join([header, *rows])
    files = moodle(0, perfect()) | moodle(1, perfect()) | moodle(2, perfect())
    path = term.folder / "moodle.zip"
    path.write_bytes(zipped(files, datetime(2026, 3, 5, tzinfo=UTC).timestamp()))
    term.grade(path, lms=sheet)
    assert list(term.column("status").values()) == ["graded", "flagged", "flagged"]
    assert term.filled("Grade") == ["5.6", "", ""]
    term.declare(under='assignments."Week 2"', line='extensions = { "S2 Doe" = 4 }')
    term.grade(lms=sheet.replace(statuses[1], statuses[0]))
    assert term.filled("Grade") == ["5.6", "5.6", "7"]


@pytest.mark.parametrize(
    ("top", "under", "line", "told"),
    [
        ("timezone = 'UTC'", None, "", 'no setting "timezone"'),
        ("", "late", "share_per_day = 10", "from 0 to 1"),
        ("", "handed_in", "time_zone = 'UTC'", "to the top"),
        ("", "assignments.x", "chapters = [2]", "can be in only one"),
        ("", "assignments.x", "chapters = ['77']", "no chapter '77'"),
        ("", "assignments.x", "chapters = [3]\ndue = 'Friday'", "must be a time"),
        ("", "same", "a b c", "line"),
    ],
)
def test_a_mistake_in_course_toml_is_named(term, top, under, line, told):
    term.declare(top, under, line)
    with pytest.raises(CourseError, match=f"course.toml needs fixing: .*{told}"):
        term.grade(stamped("2026-03-01 12:00:00 UTC"))


def test_a_notebook_put_into_submitted_does_not_get_another_files_time(term):
    term.grade(stamped("2026-03-01 12:00:00 UTC", weak()))
    folder = term.course / "submitted" / "ann" / TWO
    (folder / FILE).write_bytes(perfect())
    term.grade(term.course / "submitted")
    assert term.row("ann", "total", "submitted") == ("7", "")
    (folder / "timestamp.txt").write_text("2026-03-05 12:00:00 UTC")
    term.grade(term.course / "submitted")
    assert (folder / "timestamp.txt").read_text() == "2026-03-05 12:00:00 UTC"
    assert term.row("ann", "total", "late") == ("7", "late")
