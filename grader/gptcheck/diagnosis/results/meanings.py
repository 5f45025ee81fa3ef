"""What an exception means, in any answer. A topic adds what is particular to its chapter."""

from gptcheck.mistakes import Meaning

# The first one that matches is used.
MEANINGS = [
    Meaning(
        r"before Module.__init__|no attribute '_(?:modules|parameters|backward_hooks)'",
        "no-super-init",
        "`__init__` must begin with `super().__init__()`.",
    ),
    Meaning(
        r'\[ModuleList\] is missing the required "forward"',
        "no-forward",
        "An `nn.ModuleList` only holds layers, and cannot be called. Loop over it.",
    ),
    Meaning(
        r'\[(\w+)\] is missing the required "forward"',
        "no-forward",
        r"`\1` is called, but has no `forward` method.",
        hint="For a class of yours, check that method's spelling and indentation.",
    ),
    Meaning(
        r"NameError: name '(\w+)' is not defined",
        "undefined-name",
        r"`\1` is not defined here.",
        hint="Check its spelling, whether it needs `self.` or `torch.` before it, and that the "
        "cell which defines it has run.",
    ),
    Meaning(
        r"UnboundLocalError.*variable '(\w+)'",
        "undefined-name",
        r"`\1` is used before any line has given it a value, on this path through your code.",
    ),
    Meaning(
        r"RecursionError",
        "calls-itself",
        "Your code calls itself without end. Does it use its own name where it means another?",
    ),
    Meaning(
        r"Boolean value of Tensor with more than one",
        "tensor-as-condition",
        "`if`, `and`, `or`, `not` and Python's `max` need a single truth value, and were given a "
        "whole tensor. Test for None with `is None`, and otherwise use tensor operations.",
    ),
    Meaning(
        r"only one element tensors can be|a Tensor with \d+ elements cannot be converted",
        "tensor-as-number",
        "A whole tensor is given to something that takes one number. For a function of `math`, "
        "use torch's of the same name, such as `torch.sqrt` for `math.sqrt`.",
    ),
    Meaning(
        r"(\w+)\(\): argument 'input' \(position 1\) must be Tensor, not (?:int|float)",
        "number-as-tensor",
        r"`torch.\1` takes a tensor, and was given a plain number. `math` is for those.",
    ),
    Meaning(
        r"torch\.return_types|'(?:builtin_function_or_method)' object.*values",
        "values-and-indices",
        "`max`, `sort` and `topk` along an axis return a pair: the values and their indices. "
        "Take the one that you mean.",
    ),
    Meaning(
        r"'list' object has no attribute|must be Tensor, not list",
        "list-as-tensor",
        "A Python list is used as if it were a tensor. `torch.stack` joins a list into one.",
    ),
    Meaning(
        r"view size is not compatible",
        "view-after-transpose",
        "`view` cannot regroup a tensor that has been transposed or sliced. `reshape` can.",
    ),
    Meaning(
        r"(?:view|reshape|Linear|empty|zeros|repeat|repeat_interleave|expand)\(\).*(?:float)",
        "float-size",
        "A size must be a whole number, and `/` always gives a float. Divide with `//`.",
    ),
    Meaning(
        r"leaf Variable that requires grad",
        "needs-no-grad",
        "A parameter can be overwritten only inside `with torch.no_grad():`.",
    ),
    Meaning(
        r"cannot assign 'torch\.nn\.modules.*' as parameter",
        "layer-as-parameter",
        "You assign a whole layer where a parameter belongs. A layer's parameter is its `.weight`.",
    ),
    Meaning(
        r"Only Tensors of floating point and complex dtype",
        "integer-parameter",
        "A parameter must hold floats, and this tensor holds whole numbers. `torch.ones` and "
        "`torch.zeros` make floats.",
    ),
    Meaning(
        r"'(?:Embedding|Linear)' object is not subscriptable",
        "layer-indexed",
        "A layer is called with round brackets, and not indexed with square ones.",
    ),
    Meaning(
        r"scatter\(\): Expected self.dtype",
        "scatter-dtype",
        "The target of `scatter` must have the dtype of the values. Make it with `zeros_like` of "
        "the values.",
    ),
    Meaning(
        r"expected to be in range of \[-1, 0\]",
        "vector-has-one-axis",
        "A tensor here is a vector, with only one axis, so it cannot be transposed or indexed "
        "along a second. `@` takes a vector as it is, and `dim=-1` always names the last axis.",
    ),
    Meaning(
        r"cannot assign '.*' as parameter",
        "tensor-as-parameter",
        "A plain tensor cannot take a parameter's place. To load numbers, copy them into the "
        "parameter. To tie two layers, assign the other's parameter itself, with no transpose.",
    ),
    Meaning(
        r"modified by an inplace operation",
        "in-place-breaks-gradient",
        "An operation in place, such as `/=` or one that ends in `_`, overwrites a tensor that "
        "autograd still needs. Make a new tensor.",
    ),
    Meaning(
        r"only supports boolean masks|only implemented on integer and Boolean|boolean tensor, but",
        "mask-not-boolean",
        "A mask must hold booleans, `torch.bool`, and this one holds numbers.",
    ),
    Meaning(
        r"Subtraction, the `-` operator, with a bool",
        "mask-arithmetic",
        "A boolean mask cannot be subtracted or negated. `~` flips one.",
    ),
    Meaning(
        r"Can't call numpy\(\) on Tensor that requires grad",
        "gradient-cut",
        "NumPy cannot carry gradients. Stay with torch's own operations.",
    ),
    Meaning(
        r"'indices' to have one of the following scalar types",
        "float-indices",
        "Rows are looked up by whole numbers, and these are floats.",
    ),
    Meaning(
        r"'NoneType'|NoneType",
        "none-used",
        "Something here is None, and is used as if it were not.",
    ),
    Meaning(
        r"AttributeError: '(\w+)' object has no attribute '(\w+)'",
        "no-such-attribute",
        r"This `\1` has no `\2`.",
    ),
    Meaning(
        r"list index out of range",
        "index-past-end",
        "An index runs past the end of a list.",
    ),
    Meaning(
        r"(\w+) is not a Module subclass",
        "not-a-module",
        r"A container was given a `\1` where it takes modules. `nn.Sequential` takes them one by "
        "one, already built, so a list needs unpacking.",
    ),
    Meaning(
        r"The shape of the mask .* does not match",
        "mask-not-broadcast",
        "Indexing with a mask needs the tensor's exact shape. `masked_fill` broadcasts it.",
    ),
    Meaning(
        r"does not require grad and does not have a grad_fn|'float' object has no .*'backward'",
        "gradient-cut",
        "`backward` needs the loss as the tensor that the model's run produced, with gradients on.",
    ),
    Meaning(
        r"index out of range in self",
        "lookup-past-end",
        "An embedding is asked for a row that it does not have.",
        hint="Look at the ids or positions that you pass.",
    ),
    Meaning(
        r"Dimension out of range|too many indices for tensor|values to unpack \(expected|"
        r"must be a 3D tensor|must be a matrix|expects a tensor with <= 2|1D tensors expected|"
        r"number of subscripts|number of dimensions in the tensor input",
        "assumes-rank",
        "This line needs another number of axes, or of items, than it is given.",
        hint="Negative axes and `...` work for any number.",
        is_about_error_site=True,
    ),
    Meaning(
        r"Tensors must have same number of dimensions",
        "axes-differ",
        "`torch.cat` joins tensors that have the same number of axes, and these do not.",
    ),
    Meaning(
        r"unexpected keyword argument '(\w+)'",
        "wrong-keyword",
        r"What is called here has no argument named `\1`.",
    ),
    Meaning(
        r"missing \d+ required",
        "wrong-arguments",
        "A call has fewer arguments than the function or layer needs.",
    ),
    Meaning(
        r"takes \d+ positional|takes from \d+|takes no arg",
        "wrong-arguments",
        "A call has more arguments than the function or layer takes.",
    ),
    Meaning(
        r"must match the size of tensor",
        None,
        "Two shapes on this line do not broadcast. Lined up from the right, each pair of sizes "
        "must be equal, or one of them 1.",
        is_about_error_site=True,
    ),
    Meaning(
        r"mat1 and mat2 shapes|batch2 tensor|size mismatch, got",
        None,
        "The shapes do not fit a matrix product: the last size on the left must equal the "
        "second-last on the right, or a linear layer's input size.",
    ),
    Meaning(
        r"\^: 'Tensor'|bitwise_xor",
        "caret-for-power",
        "In Python `^` is not a power. That is `**`.",
    ),
]
