"""The formgrader that `mark` opens: nbgrader's own, for marking and nothing else."""
