"""Recording what a model computes, running parts of that again, and finding their lines of code."""
