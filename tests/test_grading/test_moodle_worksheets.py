"""Reading the words in a Moodle worksheet, in several languages."""

import pytest

from gptcourse.grading.common.csv_files import write_csv
from gptcourse.grading.lms import open_sheet

ENGLISH = "Identifier,Full name,Status,Grade,Maximum Grade,Grade can be changed,"
ENGLISH += "Last modified (submission)"
GERMAN = "ID,Vollständiger Name,Status,Bewertung,Bestwertung,Bewertung kann geändert werden,"
GERMAN += "Zuletzt geändert (Abgabe)"
FRENCH = "Identifiant,Nom complet,Statut,Note,Note maximale,La note peut être modifiée,"
FRENCH += "Dernière modification (travail remis)"
FINNISH = "Tunniste,Koko nimi,Tila,Arvosana,Maksimi,Voi muuttaa,Viimeksi muokattu"
TIME = "1 March 2026, 10:15"


def worksheet(folder, header, rows):
    numbered = [[f"Participant {n}", f"S{n} Doe", *row] for n, row in enumerate(rows)]
    write_csv(folder / "worksheet.csv", [header.split(","), *numbered])
    return open_sheet(folder / "worksheet.csv")


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (
            ENGLISH,
            {
                "Submitted for grading - 2 days 3 hours late - Graded -  - ": None,
                "No submission - Extension granted until: Monday, 2 March 2026, 9:00 AM": None,
                "Draft (not submitted)": "draft",
                "Reopened - Graded": "draft",
                "Submitted for grading - Extension granted until: 2 March 2026, 9:00": "extension",
                "Reopened - Extension granted until: 2 March 2026, 9:00": "draft and extension",
                "Words of this site's own": "unknown",
            },
        ),
        (
            GERMAN,
            {
                "Zur Bewertung abgegeben - 36 Tage 10 Stunden zu spät -  - ": None,
                "Keine Abgabe": None,
                "Entwurf (nicht abgegeben)": "draft",
                "Erneut geöffnet": "draft",
                "Zur Bewertung abgegeben - Verlängertes Abgabeende bis: 2. März 2026, 23:59": (
                    "extension"
                ),
            },
        ),
        (
            FRENCH,
            {
                "Remis pour évaluation - En retard de 2 heures": None,
                "Pas de travail remis": None,
                "Brouillon (non remis) - Prolongation accordée jusqu'au&nbsp;: 2 mars 2026": (
                    "draft and extension"
                ),
            },
        ),
    ],
)
def test_statuses(tmp_path, header, expected):
    sheet = worksheet(tmp_path, header, [[status, "", "9", "Yes", TIME] for status in expected])
    found = sheet.statuses()
    assert [found.get(who.ref) for who, _ in sheet.people()] == list(expected.values())


def test_in_an_unknown_language_only_rows_with_a_submission_are_unknown(tmp_path):
    rows = [["Lähetetty", "", "9", "Kyllä", TIME], ["Ei palautusta", "", "9", "Kyllä", "-"]]
    assert worksheet(tmp_path, FINNISH, rows).statuses() == {"moodle-sheet:0 s0doe": "unknown"}


@pytest.mark.parametrize("workflow", [[], ["Freigegeben"]])
@pytest.mark.parametrize(("yes", "no"), [("Ja", "Nein"), ("Oui", "Non"), ("Да", "Нет")])
def test_a_locked_grade_in_another_language(tmp_path, yes, no, workflow):
    header = GERMAN.replace("Bestwertung", "Bestwertung,Workflow") if workflow else GERMAN
    rows = [["Entwurf", "", "9", *workflow, answer, TIME] for answer in (yes, no)]
    sheet = worksheet(tmp_path, header, rows)
    free, locked = map(sheet.refusal, sheet.student_rows)
    assert free == "" and "has locked this grade" in locked


def test_a_word_that_may_be_yes_or_no_leaves_the_grade_out(tmp_path):
    sheet = worksheet(tmp_path, FINNISH, [["Imetumwa", "", "9", "Hapana", TIME]])
    assert "'Hapana', under 'Voi muuttaa', may mean" in sheet.refusal(sheet.student_rows[0])
