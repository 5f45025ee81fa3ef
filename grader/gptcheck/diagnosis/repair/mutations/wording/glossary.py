"""What common functions and their arguments do, in words for someone who is new to torch."""

import ast
import inspect

from torch import Tensor, nn

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.syntax import last_name

# Each is a clause that can follow the function's name, or the words "a function that".
TORCH_FUNCTIONS = {
    "sum": "adds numbers up",
    "mean": "averages numbers",
    "cumsum": "gives the running total at each position",
    "logsumexp": "takes the logarithm of a sum of exponentials",
    "var": "gives the variance",
    "std": "gives the standard deviation, which is the square root of the variance",
    "norm": "gives the length of a vector",
    "max": "finds the largest value, and along a dimension also gives its index",
    "min": "finds the smallest value, and along a dimension also gives its index",
    "amax": "gives the largest value, without its index",
    "amin": "gives the smallest value, without its index",
    "argmax": "gives the index of the largest value",
    "argmin": "gives the index of the smallest value",
    "maximum": "takes the larger of two tensors, entry by entry",
    "clamp": "replaces the numbers that lie beyond a limit by that limit",
    "any": "tests whether at least one entry is True",
    "all": "tests whether every entry is True",
    "sort": "gives the sorted values together with their old indices",
    "argsort": "gives the indices that would sort the values",
    "topk": "gives the k largest values together with their indices",
    "softmax": "turns scores into weights that add up to 1 along one dimension",
    "log_softmax": "turns scores into the logarithms of probabilities",
    "cross_entropy": "takes raw logits, makes the probabilities itself, and gives the loss",
    "relu": "replaces each negative number by 0",
    "sqrt": "takes the square root",
    "rsqrt": "gives 1 divided by the square root",
    "square": "squares each number",
    "abs": "drops the sign of each number",
    "exp": "raises e to the power of each number",
    "log": "takes the natural logarithm",
    "log2": "takes the logarithm to base 2",
    "log10": "takes the logarithm to base 10",
    "sin": "takes the sine",
    "cos": "takes the cosine",
    "tan": "takes the tangent, as in trigonometry",
    "tanh": "squeezes each number into the range from -1 to 1",
    "sigmoid": "squeezes each number into the range from 0 to 1",
    "tril": "keeps the diagonal and what lies below it, and sets the rest to 0 or False",
    "triu": "keeps the diagonal and what lies above it, and sets the rest to 0 or False",
    "masked_fill": "returns a copy with a value put in wherever the mask is True",
    "masked_fill_": "changes the tensor itself, by putting in a value wherever the mask is True",
    "where": "chooses between two values, and takes the first wherever the condition is True",
    "gather": "picks entries along one dimension, at the indices that it is given",
    "scatter": "writes values along one dimension, at the indices that it is given",
    "view": "reads the same numbers in the same order into a new shape, without copying them",
    "reshape": "reads the same numbers in the same order into a new shape, and copies if it must",
    "flatten": "joins several dimensions into one",
    "transpose": "swaps two dimensions",
    "permute": "puts all the dimensions in a new order",
    "unsqueeze": "inserts a dimension of size 1",
    "squeeze": "removes dimensions of size 1",
    "cat": "joins tensors end to end, along a dimension that they already have",
    "stack": "puts tensors side by side, along a new dimension",
    "split": "cuts a tensor into pieces of a given size",
    "chunk": "cuts a tensor into a given number of pieces",
    "repeat": "repeats a whole tensor, as in a, b, a, b",
    "tile": "repeats a whole tensor, as in a, b, a, b",
    "repeat_interleave": "repeats each entry where it stands, as in a, a, b, b",
    "expand": "stretches dimensions of size 1",
    "roll": "shifts the entries along a dimension, and wraps them round at the end",
    "flip": "reverses the order of the entries along a dimension",
    "matmul": "takes the matrix product over the last two dimensions, for a batch of any shape",
    "mm": "takes the matrix product of tensors with exactly two dimensions",
    "bmm": "takes the matrix product of tensors with exactly three dimensions",
    "dot": "takes the dot product of two vectors",
    "mul": "multiplies entry by entry",
    "ones": "makes a tensor that is filled with 1",
    "zeros": "makes a tensor that is filled with 0",
    "ones_like": "makes a tensor of the same shape that is filled with 1",
    "zeros_like": "makes a tensor of the same shape that is filled with 0",
    "randn": "makes a tensor of random numbers",
    "empty": "makes a tensor without setting its numbers",
    "eye": "makes a matrix with 1 on the diagonal and 0 elsewhere",
    "arange": "makes a tensor that counts up, and stops just before its end",
    "tensor": "makes a tensor from the numbers that it is given, and keeps their type",
    "clone": "makes a copy with its own memory",
    "detach": "cuts a tensor off from the gradients, and makes no copy",
    "contiguous": "puts a tensor's numbers in reading order in memory",
    "item": "turns a tensor with one entry into a plain Python number, which has no gradient",
    "tolist": "turns a tensor into a plain Python list",
    "float": "converts to floating-point numbers",
    "long": "converts to 64-bit whole numbers, and drops any fraction",
    "int": "converts to 32-bit whole numbers, and drops any fraction",
    "bool": "converts to True and False",
    "size": "gives the shape, or the size of one dimension",
    "numel": "counts all the entries of a tensor",
    "dim": "counts the dimensions of a tensor",
    "eval": "puts a model in evaluation mode, which switches dropout off",
    "train": "sets whether a model is in training mode, in which dropout is on",
    "no_grad": "stops torch from recording gradients",
    "backward": "computes the gradients, and adds them to those that are already stored",
    "zero_grad": "clears the gradients that earlier steps have left",
    "step": "updates the weights from their stored gradients",
    "Linear": "makes a layer that multiplies vectors by a matrix",
    "Embedding": "makes a layer that looks up one row of a table for each id",
    "Sequential": "holds layers, and runs them one after another when it is called",
    "ModuleList": "holds layers for you to loop over, and cannot be called itself",
    "register_forward_hook": "has your function called after a layer has run",
    "register_forward_pre_hook": "has your function called before a layer runs",
}
PYTHON_FUNCTIONS = {
    "append": "adds its argument to a list as one item",
    "extend": "adds each item of its argument to a list",
    "max": "gives the largest item",
    "min": "gives the smallest item",
    "sorted": "gives all the items in order",
    "len": "counts the items, or the entries along a tensor's first dimension",
    "range": "counts up, and stops just before its end",
    "zip": "pairs up the items of several sequences",
    "enumerate": "pairs each item with its index",
    "int": "drops the fraction of a number",
    "reversed": "goes through the items backwards",
}
KEYWORDS = {
    "dim": "`dim` names the dimension to work along, and -1 means the last one.",
    "dims": "`dims` names the dimensions to work along.",
    "dim1": "By default, `dim1` and `dim2` are the first two dimensions, and not the last two.",
    "reduction": "`reduction` decides whether the losses are averaged, added up or left apart.",
    "keepdim": "`keepdim` decides whether the reduced dimension stays, with size 1, so that the "
    "result still lines up with the original tensor.",
    "correction": "By default, torch divides by one less than the number of entries, and "
    "`correction` sets how many are taken off.",
    "unbiased": "`unbiased` decides whether torch divides by one less than the number of entries.",
    "dtype": "`dtype` sets the type of the numbers, such as floats, whole numbers or booleans.",
    "bias": "`bias` decides whether the layer adds a learned vector to its result.",
    "diagonal": "`diagonal` moves the edge of the triangle up or down from the main diagonal.",
    "training": "`training` decides whether dropout is applied, and by default it always is.",
    "descending": "`descending` decides whether the largest value comes first.",
    "reverse": "`reverse` decides whether the largest item comes first.",
    "largest": "`largest` decides whether the largest or the smallest values are taken.",
    "requires_grad": "`requires_grad` decides whether a tensor gets gradients, and so can learn.",
}


def choose_glossary(program: Program, function: ast.expr) -> dict[str, str]:
    """Return the table that explains a function and its relatives, which is empty for most.

    The name is not enough to go by: `self.expand` may be a layer, and `max` may be Python's.
    """
    value = program.value(function)
    if isinstance(value, nn.Module):
        return {}
    module = str(getattr(value, "__module__", ""))
    owner = getattr(value, "__self__", None)
    if module.startswith("torch") or module == "math" or isinstance(owner, Tensor):
        return TORCH_FUNCTIONS
    return PYTHON_FUNCTIONS if module == "builtins" or inspect.isbuiltin(value) else {}


def explain_call(program: Program, node: ast.AST | None) -> str:
    """Return a sentence on what a call's function does, or "" for any other node or function."""
    if not isinstance(node, ast.Call):
        return ""
    return explain_function(last_name(node.func), choose_glossary(program, node.func))


def explain_function(name: str, glossary: dict[str, str] = TORCH_FUNCTIONS) -> str:
    """Return a sentence on what the function with this name does, or "" if it is not listed."""
    return f"`{name}` {glossary[name]}." if name in glossary else ""
