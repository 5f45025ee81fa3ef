"""Reading the words in a Moodle worksheet, which is written in the instructor's language.

The statuses are the `submissionstatus_*` strings of Moodle's language packs for English, German,
French, Spanish, Italian, Dutch, Portuguese and Swedish. Only the start of each is needed.
"""

import re

from gptcourse.grading.common.names import normalize


def _phrases(text: str) -> tuple[str, ...]:
    """Return the phrases in a list with commas, normalized: "Yes, Sí" -> ("yes", "si")."""
    return tuple(normalize(phrase) for phrase in text.split(","))


SUBMITTED = _phrases(
    "Submitted, Zur Bewertung abgegeben, Remis pour évaluation, Enviado para, "
    "Consegnato per la valutazione, Opdracht ingestuurd, Inlämnad för betygssättning"
)
DRAFT = _phrases("Draft, Entwurf, Brouillon, Borrador, Bozza, Kladwerk, Rascunho, Utkast")
REOPENED = _phrases(
    "Reopened, Erneut geöffnet, Rouvert, Reabierto, Riaperto, Heropend, Reaberto, Återöppnad"
)
NO_SUBMISSION = _phrases(
    "No submission, Keine Abgabe, Pas de travail remis, Sin entrega, Sin envío, "
    "Consegna mancante, Geen ingestuurde opdracht, Nenhum envio, Ingen inlämning"
)
YES = _phrases(
    "Yes, Ja, Oui, Sí, Sim, Tak, Ano, Da, Igen, Kyllä, Jah, Taip, Evet, Ya, Bai, Có, "
    "Да, Так, Ναι, نعم, بله, כן, はい, 是, 예"
)
NO = _phrases(
    "No, Nein, Non, Não, Nee, Nej, Nei, Nie, Ne, Nu, Nem, Ei, Nē, Hayır, Tidak, Ez, Không, "
    "Нет, Не, Ні, Όχι, لا, خیر, לא, いいえ, 否, 아니오"
)
TIME_OF_DAY = re.compile(r"\d:\d\d")
YEAR = re.compile(r"(?<!\d)20\d\d(?!\d)")


def is_a_known_status(status: str) -> bool:
    """Return whether a cell begins as one of Moodle's statuses does, in a listed language."""
    return normalize(status).startswith(SUBMITTED + DRAFT + REOPENED + NO_SUBMISSION)


def read_status(status: str) -> str:
    """Return "draft", "extension", "draft and extension", "unknown", or "" if all is ordinary."""
    words = normalize(status)
    if words.startswith(NO_SUBMISSION):
        return ""
    # Moodle appends several notes to a status, but only an extension's has a date in it.
    has_extension = bool(TIME_OF_DAY.search(status) or YEAR.search(status))
    if words.startswith(SUBMITTED):
        return "extension" if has_extension else ""
    if words.startswith(DRAFT + REOPENED):
        return "draft and extension" if has_extension else "draft"
    return "unknown"
