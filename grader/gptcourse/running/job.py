from gptcourse.sandbox.job import Job, Limits, Result, Verdict

__all__ = ["Job", "Limits", "Result", "Verdict"]
