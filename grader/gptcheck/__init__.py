"""Checks that hold a learner's answer against the reference, and say what is wrong."""

from gptcheck.evaluating import evaluate
from gptcheck.judging.findings import Report
from gptcheck.notebooks.cells import CheckFailed, check, earlier_answers, practise

__all__ = ["CheckFailed", "Report", "check", "earlier_answers", "evaluate", "practise"]
