"""Choosing the lines to show when no repair has proved one. Start reading at `suspects.py`.

suspects.py      which of the methods below is used, and how their lines are ranked
side_effects.py  the line on which an argument is changed
named_lines.py   the lines that a cause names, such as the one that makes a missing layer
substitution.py  the first line at which a value of the reference's puts the result right
reference_log.py the values of the reference that are put in
divergence.py    the first line that makes a value which the reference does not
similarity.py    the line that has the most words in common with a known mistake
neighbours.py    the lines that feed or control a suspect line
"""
