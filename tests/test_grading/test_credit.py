"""Credit by cause, on real diagnoses."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from gptcourse.grading.config import Allowance, Credit
from gptcourse.grading.scoring.credit import comments, earned
from gptcourse.sandbox.job import WITHHELD, Faults, Verdict
from gptref import CourseError
from support import edited_source
from terms import THREE, Term, place, weak, worked

GELU = edited_source("gelu", "0.044715", "0.44715")
TWO_BENDS = edited_source("FeedForward", "self.project(hidden)", "gelu(self.project(hidden))")
NO_BIAS = "4 * d_model)", "4 * d_model, bias=False)"
STUB = "hidden = ", "raise NotImplementedError()  # "
RETURNS_X = "return self.project", "return x.flip(0).cos()  # "
TWO_SLIPS = "def gelu(x):\n    y = torch.tanh(x.sum() + x**5)\n    return y.exp().cumsum(-1) * z"


def with_answers(**answers):
    def change(cells):
        for name, source in answers.items():
            cells[place(cells, f"answer-{name}")]["source"] = source

    return worked(THREE, written=None, change=change)


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    with ThreadPoolExecutor(2) as executor:
        term = Term(tmp_path_factory.mktemp("credit"), executor)
        term.grade(
            {
                "helper/a.ipynb": with_answers(
                    gelu=re.sub(r"(?m)(0.44715.*)$", r"\1  # By Ann", GELU)
                ),
                "both/a.ipynb": with_answers(gelu=GELU, FeedForward=TWO_BENDS),
                "bias/a.ipynb": with_answers(FeedForward=edited_source("FeedForward", *NO_BIAS)),
                "bias and more/a.ipynb": with_answers(
                    FeedForward=edited_source("FeedForward", *NO_BIAS, *RETURNS_X)
                ),
                "half/a.ipynb": with_answers(
                    FeedForward=edited_source("FeedForward", *NO_BIAS, *STUB)
                ),
                "lost/a.ipynb": with_answers(gelu=TWO_SLIPS),
            }
        )
        yield term


def scores(term, credit):
    path = term.course / "course.toml"
    path.write_text(f"[credit]\n{credit}")
    summary = term.grade()
    assert "Ran" not in summary
    return term.column("auto_score", THREE), summary


def with_a_wrong_gelu(term, credit):
    got = scores(term, credit)[0]
    return {name: got[name] for name in ("both", "helper", "lost")}


@pytest.mark.kernel
class TestOnRealAnswers:
    def test_both_are_off_by_default(self, graded):
        assert with_a_wrong_gelu(graded, "") == {"both": "1", "helper": "1", "lost": "1"}

    def test_the_reports_line_gives_a_share_but_not_where_more_is_wrong(self, graded):
        scores(graded, "")
        line = re.search(r'add `("gelu-cubic-constant".*?)` under \[credit\]', graded.report())[1]
        got, summary = scores(graded, line.replace('""', '"A *slip*."'))
        assert [got[name] for name in ("both", "helper", "lost")] == ["2", "3.5", "1"]
        assert "the credit for its mistakes changed" in summary
        assert "A <em>slip</em>." in graded.feedback("helper.html")
        assert graded.in_gradebook("helper", "check-gelu", THREE)[0] == 1

    def test_an_answer_that_is_right_but_for_a_helper_keeps_its_marks(self, graded):
        assert with_a_wrong_gelu(graded, "forgive_helpers = true") == {
            "both": "1",
            "helper": "4",
            "lost": "4",
        }
        assert "right in itself" in graded.feedback("helper.html")

    def test_an_answers_own_mistake_is_found_under_its_helpers(self, graded):
        both = '"gelu-cubic-constant" = 0.5\n"activation-misplaced" = 0.75\n'
        assert scores(graded, both)[0]["both"] == "2.75"
        assert scores(graded, both + "forgive_helpers = true")[0]["both"] == "4.25"
        assert "this will still be wrong" in graded.feedback("both.html")

    def test_a_cause_that_may_hide_another_is_flagged_and_half_an_answer_earns_nothing(
        self, graded
    ):
        got, _ = scores(graded, '"missing-bias" = 0.5')
        assert [got[name] for name in ("bias", "bias and more", "half")] == ["4.5", "4.5", "3"]
        statuses = graded.column("status", THREE)
        assert [name for name in statuses if statuses[name] == "flagged"] == ["bias and more"]

    def test_the_report_has_a_nameless_example_and_a_question(self, graded):
        scores(graded, "")
        mistake = re.search(r"(?s)`gelu-cubic-constant`.*?</details>", graded.report())[0]
        assert "0.44715" in mistake and "Ask the class" in mistake and "Ann" not in mistake
        lesson = (graded.course / "lesson.html").read_text("utf-8")
        assert "Ask the class" in lesson and "bias and more" not in lesson

    def test_an_earlier_releases_verdicts_are_found_again_before_they_earn(self, graded):
        [record] = graded.course.glob("records/*-both-*/*.json")
        stored = json.loads(record.read_text())
        for verdict in stored["attempts"][0]["result"]["verdicts"].values():
            del verdict["faults"]
        del stored["attempts"][0]["limits"], stored["earlier"]
        stored["attempts"][0]["ran"][1] = "an earlier checker"
        scores(graded, "")
        record.write_text(json.dumps(stored | {"format": 2}))
        graded.sql("delete from gptcourse_copies")
        graded.declare(under="credit", line='"gelu-cubic-constant" = 0.5')
        assert "Ran 1 earlier" in graded.grade()
        assert graded.row("both", "auto_score", chapter=THREE) == ("2",)


HALF = Credit({"slip": Allowance(0.5, "Half marks."), "habit": Allowance(comment="See week 2.")})


@pytest.mark.parametrize(
    ("faults", "points", "said"),
    [
        (Faults(["slip"], True), 1, ["Half marks."]),
        (Faults(["slip", "another"], True), 0, []),
        (Faults(["slip"], False), 0, []),
        (Faults(["slip", "habit"], True), 0, ["See week 2."]),
    ],
)
def test_a_comment_that_goes_with_a_share_appears_only_with_it(faults, points, said):
    verdict = Verdict(False, "", faults.causes, faults=[faults])
    assert (earned(verdict, 2, HALF), comments(verdict, HALF)) == (points, said)


def test_a_hidden_checks_cause_earns_its_share_and_is_not_named():
    verdict = Verdict(False, WITHHELD, faults=[Faults(["slip"], True)])
    assert (earned(verdict, 2, HALF), comments(verdict, HALF)) == (1, [])


def test_a_mark_by_hand_stands_and_a_mistyped_cause_is_reported(term):
    term.grade({"ann/a.ipynb": weak(), "bo/a.ipynb": weak()})
    term.mark("bo", 0, "check-LayerNorm")
    term.declare(under="credit", line='"LayerNorm-slip" = 0.5\n"variance-n-minus-one" = 1')
    assert 'Is it "variance-n-minus-1"?' in term.grade()
    assert term.column() == {"ann": "5.5", "bo": "4"}


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('"a" = 50', "from 0 to 1"),
        ('"a" = { points = 1 }', "share, comment"),
        ('"not-written" = 0.5', "only a comment"),
        ('forgive_helpers = "yes"', "true or false"),
    ],
)
def test_a_bad_line_is_refused(term, line, said):
    term.declare(under="credit", line=line)
    with pytest.raises(CourseError, match=said):
        term.grade({"ann/a.ipynb": weak()})
