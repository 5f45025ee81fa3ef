"""What the instructor is told when the attempt that counts could not be read and run."""

from gptcourse.grading.scoring.grade import Notes, Remark
from gptcourse.grading.scoring.history import History


def note_unreadable(history: History) -> Notes:
    """Return what is known of the file, such as that an earlier attempt can be read."""
    texts = history.choice.notes or history.attempt.notes
    return Notes(remarks=[Remark(text) for text in texts])


def list_next_steps(history: History) -> list[str]:
    """Return how to get a readable notebook, and how to do without. Empty if the attempt ran."""
    if history.was_run:
        return []
    submitter = history.attempt.group or history.person.id
    ask_again = (
        f"ask the student for the .ipynb file. Put it in a folder `emailed/{submitter}/`, and "
        "grade the folder `emailed` as you would a download"
    )
    return [ask_again, history.choice.fix]
