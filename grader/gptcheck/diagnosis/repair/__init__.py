"""The search for a few small patches that make the learner's own code pass.

A *mutation* is a kind of small mistake, such as a wrong axis. A *patch* is one edit of the source
that would undo it. Patches that make the whole check pass prove both the lines and the causes. The
learner is shown those, and never the patched code.

    search.py       the algorithm
    cost.py         the order in which patches are tried, and what counts as progress
    accidents.py    patches that help by accident, and are not believed
    mutations/      the patches to try
    patches.py      `Mutation`, `Patch`, and helpers for making patches
    explanation.py  a repair as a finding
    partial.py      one patch that helps, when none is enough

To add a kind of mutation, write one function in `mutations/`. Its folders and files only group the
functions by subject, so any will do. The function takes the program and one node of its syntax
tree, and yields patches:

    WRONG_ROUNDING = Mutation("wrong-rounding", "`{code}` rounds {detail}, which is the wrong way.")


    def round_the_other_way(program: Program, node: ast.Attribute) -> Iterator[Patch]:
        opposites = {"floor": "ceil", "ceil": "floor"}
        if node.attr in opposites and program.has_run(node):
            new = f"{program.text(node.value)}.{opposites[node.attr]}"
            direction = "down" if node.attr == "floor" else "up"
            yield replace_node(program, node, new, WRONG_ROUNDING, prior=0.8, detail=direction)

Then register it, with the nodes that it takes, in `MUTATORS` in `mutations/__init__.py`:

    (ast.Attribute, functions.round_the_other_way),

That is all the code. `cost.py` says how to choose a `prior`, and `Program` says what a function
can ask about a node. docs/authors.md, under "Adding a kind of mutation", says how to test it.
"""
