"""An exception in an answer: the learner's own line, the shapes on it, and what it means."""

import linecache
import re
import sys
import textwrap
import traceback
from types import FrameType
from typing import Any

from torch import Tensor

from gptcheck.judging.describing import shape
from gptcheck.judging.exercise import Finding, WrongForm, finding

NOT_THE_LEARNERS = {"torch", "numpy", "gptcheck", "gptref", *sys.stdlib_module_names} - {"__main__"}

# The first pattern that matches "ErrorName: message" gives the cause. \1 is its first group.
MEANINGS = [
    (
        r"before Module.__init__|no attribute '_(?:modules|parameters|backward_hooks)'",
        "no-super-init",
        "`__init__` must begin with `super().__init__()`.",
    ),
    (
        r'missing the required "forward"',
        "no-forward",
        "Your class has no `forward` method. Check its spelling and its indentation. (An "
        "`nn.ModuleList` has none either: loop over it.)",
    ),
    (
        r"NameError: name '(\w+)' is not defined",
        "undefined-name",
        r"`\1` is not defined here. Check its spelling, whether it needs `self.` or `torch.` "
        "before it, and that the cell which defines it has run.",
    ),
    (
        r"UnboundLocalError.*variable '(\w+)'",
        "undefined-name",
        r"`\1` is used before any line has given it a value, on this path through your code.",
    ),
    (
        r"RecursionError",
        "calls-itself",
        "Your code calls itself without end. Does it use its own name where it means another?",
    ),
    (
        r"Boolean value of Tensor with more than one",
        "tensor-as-condition",
        "`if`, `and`, `or`, `not` and Python's `max` need a single truth value, and were given a "
        "whole tensor. Test for None with `is None`, and otherwise use tensor operations.",
    ),
    (
        r"only one element tensors can be|a Tensor with \d+ elements cannot be converted",
        "tensor-as-number",
        "A whole tensor is given to something that takes one number. For a function of `math`, "
        "use torch's of the same name, such as `torch.sqrt` for `math.sqrt`.",
    ),
    (
        r"(\w+)\(\): argument 'input' \(position 1\) must be Tensor, not (?:int|float)",
        "number-as-tensor",
        r"`torch.\1` takes a tensor, and was given a plain number. `math` is for those.",
    ),
    (
        r"torch\.return_types|'(?:builtin_function_or_method)' object.*values",
        "values-and-indices",
        "`max`, `sort` and `topk` along an axis return a pair: the values and their indices. "
        "Take the one that you mean.",
    ),
    (
        r"'tuple' object has no|not tuple|'tuple' and|and 'tuple'|concatenate tuple",
        "tuple-as-tensor",
        "A tuple is used as if it were a tensor. `attention`, for one, returns a pair: unpack it.",
    ),
    (
        r"'list' object has no attribute|must be Tensor, not list",
        "list-as-tensor",
        "A Python list is used as if it were a tensor. `torch.stack` joins a list into one.",
    ),
    (
        r"view size is not compatible",
        "view-after-transpose",
        "`view` cannot regroup a tensor that has been transposed. `reshape` can.",
    ),
    (
        r"(?:view|reshape|Linear|empty|zeros|repeat|repeat_interleave|expand)\(\).*(?:float)",
        "float-size",
        "A size must be a whole number, and `/` always gives a float. Divide with `//`.",
    ),
    (
        r"leaf Variable that requires grad",
        "needs-no-grad",
        "A parameter can be overwritten only inside `with torch.no_grad():`.",
    ),
    (
        r"cannot assign 'torch\.nn\.modules.*' as parameter",
        "layer-as-parameter",
        "You assign a whole layer where a parameter belongs. A layer's parameter is its `.weight`.",
    ),
    (
        r"Only Tensors of floating point and complex dtype",
        "integer-parameter",
        "A parameter must hold floats, and this tensor holds whole numbers. `torch.ones` and "
        "`torch.zeros` make floats.",
    ),
    (
        r"'(?:Embedding|Linear)' object is not subscriptable",
        "layer-indexed",
        "A layer is called with round brackets, and not indexed with square ones.",
    ),
    (
        r"scatter\(\): Expected self.dtype",
        "scatter-dtype",
        "The target of `scatter` must have the dtype of the values. Make it with `zeros_like` of "
        "the values.",
    ),
    (
        r"expected to be in range of \[-1, 0\]",
        "vector-has-one-axis",
        "A tensor here is a vector, with only one axis, so it cannot be transposed or indexed "
        "along a second. `@` takes a vector as it is, and `dim=-1` always names the last axis.",
    ),
    (
        r"cannot assign '.*' as parameter",
        "tensor-as-parameter",
        "A plain tensor cannot take a parameter's place. To load numbers, copy them into the "
        "parameter. To tie two layers, assign the other's parameter itself, with no transpose.",
    ),
    (
        r"modified by an inplace operation",
        "in-place-breaks-gradient",
        "An operation in place, such as `/=` or one that ends in `_`, overwrites a tensor that "
        "autograd still needs. Make a new tensor.",
    ),
    (
        r"only supports boolean masks|only implemented on integer and Boolean|boolean tensor, but",
        "mask-not-boolean",
        "A mask must hold booleans, `torch.bool`, and this one holds numbers.",
    ),
    (
        r"Subtraction, the `-` operator, with a bool",
        "mask-arithmetic",
        "A boolean mask cannot be subtracted or negated. `~` flips one.",
    ),
    (
        r"Can't call numpy\(\) on Tensor that requires grad",
        "gradient-cut",
        "NumPy cannot carry gradients. Stay with torch's own operations.",
    ),
    (
        r"'indices' to have one of the following scalar types",
        "float-indices",
        "A table is looked up by whole numbers, and these are floats.",
    ),
    (
        r"'NoneType'|NoneType",
        "none-used",
        "Something here is None: an argument that was left out, or the result of a function that "
        "returns nothing. Test for it first.",
    ),
    (
        r"'ModernConfig' object has no attribute '(?:dropout|qkv_bias)'",
        "old-parts",
        "You use a part of GPT-2, or one of its settings. Build from this chapter's own parts.",
    ),
    (
        r"'Tensor' object is not callable",
        "result-for-function",
        "A tensor is called as if it were a function. `pre_norm` and `post_norm` take the layer "
        "itself, or a lambda, and not its result. And `.shape` takes square brackets.",
    ),
    (
        r"tuple expected at most 1 argument",
        "alias-called",
        "`Cache` and `tuple` do not join their arguments. Write a plain pair in brackets.",
    ),
    (
        r"AttributeError: '(\w+)' object has no attribute '(\w+)'",
        "no-such-attribute",
        r"This `\1` has no `\2`. Check its spelling, and that `__init__` sets it.",
    ),
    (
        r"KeyError: '((?:h\.|wte|wpe|ln_|lm_head|transformer|head).*)'",
        "no-such-tensor",
        r"The file has no entry `\1`. Hold the name against the chapter's list.",
    ),
    (
        r"KeyError: [(b]",
        "pair-without-rank",
        "You look up a pair that is not in `ranks`. Most pairs have no rank: test first.",
    ),
    (
        r"(?:min|max)\(\) (?:arg|iterable argument) is (?:an )?empty",
        "no-pair-result",
        "There is nothing to choose from here. That case needs an answer of its own.",
    ),
    (
        r"list index out of range",
        "index-past-end",
        "An index runs past the end of a list. In chapter 01, n pieces have only n - 1 pairs.",
    ),
    (
        r"IndexError: index \d+ is out of range",
        "fixed-block-count",
        "You ask for a block that this model does not have. Take the count from the model.",
    ),
    (
        r"(\w+) is not a Module subclass",
        "not-a-module",
        r"A container was given a `\1` where it takes modules. `nn.Sequential` takes them one by "
        "one, already built, so a list needs unpacking.",
    ),
    (
        r"The shape of the mask .* does not match",
        "mask-not-broadcast",
        "Indexing with a mask needs the tensor's exact shape. `masked_fill` broadcasts it.",
    ),
    (
        r"tensor a \(\d{1,2}\) must match the size of tensor b \(1024\)",
        "table-not-cut",
        "Something that you store for 1,024 tokens is used whole. Cut it to this input's length.",
    ),
    (
        r"tensor [ab] \(1024\)",
        "mask-too-short",
        "Something that you store is too small for 1,024 tokens, which the contract allows.",
    ),
    (
        r"selected index k out of range",
        "top-k-exceeds-vocabulary",
        "`topk` is asked for more items than there are. Cap k at the size of the axis.",
    ),
    (
        r"tokens do not fit a context",
        "window-not-cropped",
        "The model is fed more tokens than its context holds. Crop the token axis on every step.",
    ),
    (
        r"probability tensor contains",
        "draws-from-logits",
        "`multinomial` needs probabilities, and was given negative or infinite numbers.",
    ),
    (
        r"does not require grad and does not have a grad_fn|'float' object has no .*'backward'",
        "gradient-cut",
        "`backward` needs the loss as the tensor that the model's run produced, with gradients on.",
    ),
    (
        r"index out of range in self",
        "lookup-past-end",
        "A table is asked for a row that it does not have. Look at the ids or positions you pass.",
    ),
    (
        r"not enough values to unpack \(expected 2, got 1\)",
        "single-result-unpacked",
        "You unpack a pair from something that is not one. `attention` returns a pair, but "
        "`attend_heads` and the layers return a single tensor.",
    ),
    (
        r"Dimension out of range|too many indices for tensor|values to unpack \(expected|"
        r"must be a 3D tensor|must be a matrix|expects a tensor with <= 2|1D tensors expected|"
        r"number of subscripts|number of dimensions in the tensor input",
        "assumes-rank",
        "This line assumes a certain number of axes (or items), and here there is another. "
        "Negative axes and `...` work for any number.",
    ),
    (
        r"Tensors must have same number of dimensions",
        "axes-differ",
        "`torch.cat` joins tensors that have the same number of axes. One has lost an axis: "
        "look at `keepdim`.",
    ),
    (
        r"missing \d+ required|takes \d+ positional|takes from \d+|unexpected keyword|takes no arg",
        "wrong-arguments",
        "A call has more or fewer arguments than the function or layer takes. Compare the two.",
    ),
    (
        r"must match the size of tensor",
        None,
        "Two shapes on this line do not broadcast. Lined up from the right, each pair of sizes "
        "must be equal, or one of them 1.",
    ),
    (
        r"mat1 and mat2 shapes|batch2 tensor|size mismatch, got",
        None,
        "The shapes do not fit a matrix product: the last size on the left must equal the "
        "second-last on the right, or a linear layer's input size.",
    ),
    (
        r"\^: 'Tensor'|bitwise_xor",
        "caret-for-power",
        "In Python `^` is not a power. That is `**`.",
    ),
]


def is_learners(namespace: dict[str, Any]) -> bool:
    """Whether these globals belong to the learner's code, and not to a library's or ours."""
    return str(namespace.get("__name__")).split(".")[0] not in NOT_THE_LEARNERS


def learner_frames(error: BaseException) -> list[tuple[FrameType, int]]:
    """The frames of the traceback that run the learner's code, outermost first."""
    return [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if is_learners(frame.f_globals)
    ]


def explain_error(error: BaseException) -> Finding:
    """What an exception means, and where it came from."""
    if isinstance(error, WrongForm):
        return finding("wrong-type", str(error))
    frames = learner_frames(error)
    if isinstance(error, NotImplementedError) and not str(error) and frames:
        where = frames[-1][0].f_code.co_qualname
        return finding(
            "not-written",
            f"`{where}` still has the line `raise NotImplementedError()`. Replace it with your "
            "code, run that cell, and then check again.",
        )
    text = f"{type(error).__name__}: {error}".strip()
    shown = textwrap.shorten(text.splitlines()[0], 220, placeholder=" ...")
    evidence = [f"It raises {shown}", *where_in_answer(error)]
    for pattern, cause, meaning in MEANINGS:
        if match := re.search(pattern, text):
            return finding(cause, match.expand(meaning), *evidence)
    if re.search(r": `(assert|raise)\b", "".join(evidence)):
        return finding("own-guard", "Your own test rejects an input that is allowed.", *evidence)
    return finding(None, *evidence)


def where_in_answer(error: BaseException) -> list[str]:
    """The learner's last line before an exception, and the shapes of the tensors named on it."""
    frames = learner_frames(error)
    if not frames:
        return []
    frame, number = frames[-1]
    line = linecache.getline(frame.f_code.co_filename, number).strip()
    lines = [f"In `{frame.f_code.co_qualname}`, line {number}" + (f": `{line}`" if line else ".")]
    shapes = []
    for name in dict.fromkeys(re.findall(r"(?<![\w.])(?:self\.)?[^\W\d]\w*", line)):
        owner, _, attribute = name.partition(".")
        value = frame.f_locals.get(owner)
        value = getattr(value, attribute, None) if attribute else value
        if isinstance(value, Tensor):
            shapes.append(f"`{name}` has shape {shape(value)}")
    return lines + ([f"There, {', '.join(shapes)}."] if shapes else [])
