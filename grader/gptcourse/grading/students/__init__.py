"""Who the students are: class lists, groups, and which of the names in them are one person.

An `Identity` is somebody as one download or one spreadsheet names them. A `Person` is all the
identities that are one student. `people.People` works that out anew in each run, by the rules in
`join_rules.py`, so a wrong join is undone as soon as a better class list is given.
"""
