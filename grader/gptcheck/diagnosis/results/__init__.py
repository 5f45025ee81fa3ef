"""What an answer's outputs show. Start reading at `analysis.py`.

analysis.py        the order in which the evidence is consulted
symptoms.py        what goes wrong, with no search for a cause
parts.py           a fault inside a helper or a layer that the answer uses
known_mistakes.py  the catalogue's mistakes that reproduce the answer's results
corroboration.py   whether the answer's own steps refute those mistakes
broken_rules.py    the rules that it breaks as well, and whether the mistakes explain everything
idle_lines.py      a line that has no effect, which explains more than a weak match does
numerics.py        how near two results are, and fitting a mistyped constant
probes.py          general tests, which explain mistakes that nobody has listed
relations.py       a simple relation between the wrong result and the right one
errors/            where an exception was raised, and what it means
operands.py        a better reading of an exception, from the values that it was about
"""
