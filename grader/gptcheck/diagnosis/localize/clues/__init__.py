"""The clues that a statement is at fault. `../ranking.py` adds them up.

kinds.py            the kinds of clue, and their weights

from_cause.py       what the cause names, what raised, and which of the results is wrong
from_code.py        what is suspect in any statement, such as a result that is thrown away
from_neighbours.py  the lines that feed a likely statement, or decide whether it runs
from_values.py      the first value that a known mistake would spoil
from_words.py       the words that a statement shares with the cause

named_lines.py      the code that a cause names, such as the line that makes a faulty layer
"""
