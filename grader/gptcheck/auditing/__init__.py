"""`audit`: finding what is wrong with a GPT that is written in any style, with any names.

`auditor.py` has the whole method in one function. In short: a copy of the model is given random
weights and run while every torch operation is recorded (`tracing/`). The flow of data shows which
weights are which, and each step is then compared with what a GPT does there (`steps/`). A step is
judged on its own input, so one mistake neither hides another nor is blamed on a later step.
"""
