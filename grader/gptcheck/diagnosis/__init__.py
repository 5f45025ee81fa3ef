"""Finding out why a wrong answer is wrong. Start reading at `diagnose.py`.

    diagnose.py   the whole algorithm
    message.py    the only place where a finding becomes the learner's message
    repair/       the search for small patches that make the answer pass
    localize/     which lines to show, and in what order
    results/      what the outputs show: known mistakes, probes and exceptions
    program/      the learner's source: reading, tracing and running it

Each folder imports only from those below it. None of them names an exercise.
"""
