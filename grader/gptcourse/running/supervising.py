from gptcourse.sandbox.supervising import run_job

__all__ = ["run_job"]
