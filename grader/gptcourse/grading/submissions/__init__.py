"""From a download to attempts in the ledger, each with the result of running it.

A submission takes these forms on its way:

    File         a path in the download, which can be read (`notebook/archives.py`)
    notebook     its parsed JSON, cut down to the cells that grading reads (`reading.py`)
    StudentWork  those cells, sorted into the places of the chapter's master (`jobs.py`)
    Job          the code to run (`sandbox/job.py`)
    Result       the verdicts that come back from the sandbox (`batch.py`)
    Attempt      what the ledger keeps: who, when, a summary of the work, and the result

Only one notebook and one StudentWork are in memory at a time. In between the steps, a
`SubmittedFile` holds the Attempt that is being filled in, its Job and its cells.

Start at `download.read_download`, which lists the steps as far as the Job. `batch.Batch` then runs
the jobs and stores the attempts.
"""
