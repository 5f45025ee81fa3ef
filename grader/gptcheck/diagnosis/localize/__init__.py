"""Choosing the lines to show, from the cause. Start reading at `suspects.py`.

suspects.py          which lines are shown when no repair is found, and what is said of them
origin.py            the line of a mistake that a repair only makes up for
ranking.py           the statements in order of likelihood, by the sum of their clues
clues/               the kinds of clue, their weights, and how each is found

dataflow.py          which statement made each of the answer's values
edited_reference.py  the reference's values, with and without a known mistake
value_sets.py        matching one value with those
layers.py            the expression in `__init__` that made a layer
substitution.py      the first line at which a value of the reference's puts the result right
reference_log.py     the values of the reference that are put in

These two need no source:
side_effects.py      the line on which an argument is changed
divergence.py        the first line that makes a tensor which the reference does not
"""
