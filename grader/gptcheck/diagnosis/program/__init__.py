"""The learner's source: reading it, and running patched copies of it while they are traced.

ownership.py   which functions and classes belong to an answer
isolation.py   keeping copies from having any effect outside themselves
grafting.py    running a module with the reference's layers in place of wrongly built ones
source.py      `Source`: their text, which can be edited and built into a new answer
syntax.py      helpers for syntax trees, and making each expression log its value
tree.py        `SourceTree`: the parsed text, and which statements feed which
tracing.py     counting a run's work, and keeping the tensors that it makes
values.py      matching those tensors with the reference's
runner.py      `Runner`: runs copies on the trials, within a budget of work
inspection.py  `Program`: a tree, with the value of each expression in a failing run
vocabulary.py  the names, numbers and calls that the reference uses
"""
