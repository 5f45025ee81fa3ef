"""What an exception means, in any answer. A topic adds what is particular to its chapter."""

from gptcheck.judging.structure import NO_SUPER_INIT
from gptcheck.mistakes import Meaning

# The first one that matches is used.
MEANINGS = [
    Meaning(
        r"before Module.__init__|no attribute '_(?:modules|parameters|backward_hooks)'",
        "no-super-init",
        NO_SUPER_INIT,
    ),
    Meaning(
        r'\[ModuleList\] is missing the required "forward"',
        "no-forward",
        "You call an `nn.ModuleList` as if it were a layer. It only holds layers, and has no "
        "`forward` that would run them. Loop over it, and call each layer in turn.",
    ),
    Meaning(
        r'\[(\w+)\] is missing the required "forward"',
        "no-forward",
        r"Your code calls a module of the class `\1`, but that class has no method named "
        "`forward`, which is what torch runs when a module is called.",
        hint="If the class is yours, check how `forward` is spelled, and that it is indented "
        "inside the class, level with `__init__`.",
    ),
    Meaning(
        r"NameError: name '(\w+)' is not defined",
        "undefined-name",
        r"Your code uses the name `\1`, but nothing of that name is defined at that point.",
        hint="Check its spelling, and whether it needs `self.` or `torch.` in front of it. If "
        "another cell defines it, run that cell first.",
    ),
    Meaning(
        r"UnboundLocalError.*variable '(\w+)'",
        "undefined-name",
        r"Your code reads the variable `\1` before it has been given a value.",
        hint="Look at the line that sets it. Does that come too late, or is it inside an `if` or "
        "a loop that does not run for this input?",
    ),
    Meaning(
        r"RecursionError",
        "calls-itself",
        "Your code keeps calling itself, until Python gives up. Look for a place where a "
        "function calls its own name, or a module calls `self(...)`, when you meant something "
        "else.",
    ),
    Meaning(
        r"Boolean value of Tensor with more than one",
        "tensor-as-condition",
        "Your code uses a whole tensor where Python needs a single True or False. That happens "
        "in `if`, `and`, `or` and `not`, and inside Python's own `max` and `min`. To ask whether "
        "an argument was given, use `is None`. To decide something for each number, use torch's "
        "operations on tensors.",
    ),
    Meaning(
        r"only one element tensors can be|a Tensor with \d+ elements cannot be converted",
        "tensor-as-number",
        "Your code passes a tensor of several numbers to something that takes only one, such as "
        "`float`, `.item()` or a function of `math`. Torch has its own functions that work on "
        "every number of a tensor, such as `torch.sqrt` in place of `math.sqrt`.",
    ),
    Meaning(
        r"(\w+)\(\): argument 'input' \(position 1\) must be Tensor, not (?:int|float)",
        "number-as-tensor",
        r"You pass a plain Python number to `torch.\1`, which takes only tensors. For a plain "
        "number, such as a size, use Python's own arithmetic or the `math` module.",
    ),
    Meaning(
        r"torch\.return_types|'(?:builtin_function_or_method)' object.*values",
        "values-and-indices",
        "Your code uses a pair of tensors as if it were one. Along a dimension, `max`, `min`, "
        "`sort` and `topk` return both the values and their indices. Pick the one that you need, "
        "with `.values` or `.indices`.",
    ),
    Meaning(
        r"'list' object has no attribute|must be Tensor, not list",
        "list-as-tensor",
        "Your code uses a Python list as if it were a tensor, but a list has none of a tensor's "
        "operations. `torch.stack` joins a list of tensors into one tensor, and `torch.tensor` "
        "makes one from a list of numbers.",
    ),
    Meaning(
        r"view size is not compatible",
        "view-after-transpose",
        "You call `view` on a tensor whose numbers are not stored in order, as happens after a "
        "transpose or a slice. `view` never moves numbers, so it cannot give that tensor the new "
        "shape. `reshape` does the same job, and copies the numbers when it has to.",
    ),
    Meaning(
        r"(?:view|reshape|Linear|empty|zeros|repeat|repeat_interleave|expand)\(\).*(?:float)",
        "float-size",
        "You give torch a float where it needs a size, and a size must be a whole number. In "
        "Python, `/` always gives a float, so even `6 / 2` is 3.0. `//` divides and gives a "
        "whole number.",
    ),
    Meaning(
        r"leaf Variable that requires grad",
        "needs-no-grad",
        "Your code changes a parameter in place while torch is recording operations for "
        "gradients, and torch does not allow that. If you mean to overwrite the parameter, do so "
        "inside `with torch.no_grad():`. Otherwise, compute a new tensor from it.",
    ),
    Meaning(
        r"cannot assign 'torch\.nn\.modules.*' as parameter",
        "layer-as-parameter",
        "You assign a whole layer to something that must be a parameter. A layer holds its "
        "parameters as attributes, such as `.weight`, so take the parameter out of it.",
    ),
    Meaning(
        r"Only Tensors of floating point and complex dtype",
        "integer-parameter",
        "You make a parameter from a tensor of whole numbers. Training changes a parameter by "
        "tiny amounts, so it must hold floats. `torch.ones` and `torch.zeros` make floats, and "
        "so does a number with a decimal point.",
    ),
    Meaning(
        r"'(?:Embedding|Linear)' object is not subscriptable",
        "layer-indexed",
        "You index a layer with square brackets, as if it were a tensor. To use a layer, call "
        "it, with its input in round brackets.",
    ),
    Meaning(
        r"scatter\(\): Expected self.dtype",
        "scatter-dtype",
        "`scatter` writes values into a tensor, and the two must have the same dtype, but yours "
        "do not. `torch.zeros_like` makes a tensor with the shape and dtype of another.",
    ),
    Meaning(
        r"expected to be in range of \[-1, 0\]",
        "vector-has-one-axis",
        "Your code asks for a dimension that the tensor does not have. That tensor has no second "
        "dimension, so it cannot be transposed, or added up along dimension 1. `dim=-1` always "
        "means the last dimension, and `@` takes a vector as it is.",
    ),
    Meaning(
        r"cannot assign '.*' as parameter",
        "tensor-as-parameter",
        "You assign an ordinary tensor to something that is a parameter, and torch does not "
        "allow that. To load numbers, copy them into the parameter that is already there. To tie "
        "two layers, assign the other layer's parameter itself: even a transpose of it is an "
        "ordinary tensor.",
    ),
    Meaning(
        r"modified by an inplace operation",
        "in-place-breaks-gradient",
        "Your code overwrites a tensor that torch still needs in order to work out gradients. "
        "Look for an operation that works in place, such as `/=` or a method whose name ends in "
        "`_`, and make a new tensor there instead.",
    ),
    Meaning(
        r"only supports boolean masks|only implemented on integer and Boolean|boolean tensor, but",
        "mask-not-boolean",
        "Your code uses a tensor of numbers where torch needs a mask of True and False. A "
        "comparison gives such a tensor, and `.bool()` converts one of ones and zeros.",
    ),
    Meaning(
        r"Subtraction, the `-` operator, with a bool",
        "mask-arithmetic",
        "Your code uses `-` on a tensor of True and False, and torch does not allow that. To "
        "turn each True into False and each False into True, put `~` in front of the tensor.",
    ),
    Meaning(
        r"Can't call numpy\(\) on Tensor that requires grad",
        "gradient-cut",
        "Your code passes a tensor to NumPy. Torch cannot work out gradients through NumPy's "
        "functions, so nothing could be trained. Use torch's own functions, most of which have "
        "the same names.",
    ),
    Meaning(
        r"'indices' to have one of the following scalar types",
        "float-indices",
        "Your code gives an embedding floats to look up. An embedding picks rows by their "
        "numbers, so it needs a tensor of whole numbers. Look at where that tensor is made.",
    ),
    Meaning(
        r"'NoneType'|NoneType",
        "none-used",
        "Your code uses None as if it held a value. An optional argument may be None, and so is "
        "the result of a function that has no `return`.",
    ),
    Meaning(
        r"AttributeError: '(\w+)' object has no attribute '(\w+)'",
        "no-such-attribute",
        r"Your code asks an object of type `\1` for `.\2`, but it has nothing of that name.",
        hint="Check the spelling, and whether that object is what you think it is.",
    ),
    Meaning(
        r"list index out of range",
        "index-past-end",
        "Your code asks a list for an item past its end. The indices of a list of n items run "
        "from 0 to n - 1.",
        hint="Look at the largest value that your index can reach, and at whether the list gets "
        "shorter on the way.",
    ),
    Meaning(
        r"\b(list|tuple|generator) is not a Module subclass",
        "not-a-module",
        r"You pass a whole \1 to a container that expects a single layer there. `nn.Sequential` "
        r"takes each layer as a separate argument. A `*` in front of a \1 unpacks it into "
        "separate arguments.",
    ),
    Meaning(
        r"(\w+) is not a Module subclass",
        "not-a-module",
        "You give a container of layers, such as `nn.Sequential`, something that is not a layer: "
        r"`\1`. It takes only `nn.Module` objects. A class makes such an object when you call it, "
        "and a plain function is never one.",
    ),
    Meaning(
        r"The shape of the mask .* does not match",
        "mask-not-broadcast",
        "You index a tensor with a mask of another shape. A mask in square brackets is not "
        "broadcast, so its sizes must match the tensor's exactly. `masked_fill` and "
        "`torch.where` do broadcast a mask.",
    ),
    Meaning(
        r"does not require grad and does not have a grad_fn|'float' object has no .*'backward'",
        "gradient-cut",
        "You ask for the gradients of a value, but torch has no record of how that value was "
        "computed. `.item()`, `.detach()` and `torch.no_grad()` all leave it without one. "
        "`backward` needs the very tensor that was computed from the model's output.",
    ),
    Meaning(
        r"index out of range in self",
        "lookup-past-end",
        "Your code asks an embedding for a row that it does not have. An embedding with n rows "
        "accepts the numbers from 0 to n - 1.",
        hint="Look at the ids or positions that you pass to it, and at the number of rows that "
        "it was built with.",
    ),
    Meaning(
        r"Dimension out of range|too many indices for tensor|values to unpack \(expected|"
        r"must be a 3D tensor|must be a matrix|expects a tensor with <= 2|1D tensors expected|"
        r"number of subscripts|number of dimensions in the tensor input",
        "assumes-rank",
        "The line that fails expects a certain number of dimensions, or of items to unpack, but "
        "for this input it gets another number.",
        hint="Compare it with the shapes in the docstring. If the number of dimensions can vary, "
        "count them from the end: -1 is always the last one, and `...` in an index stands for "
        "all the leading ones.",
        is_about_error_site=True,
    ),
    Meaning(
        r"Tensors must have same number of dimensions",
        "axes-differ",
        "You join tensors with `torch.cat`, but they have different numbers of dimensions. "
        "Indexing with a single number removes a dimension, and so does a sum or an `argmax` "
        "without `keepdim=True`. `unsqueeze` adds one of size 1.",
    ),
    Meaning(
        r"unexpected keyword argument '(\w+)'",
        "wrong-keyword",
        r"You pass an argument named `\1`, but the function or layer that you call has no "
        "argument of that name. Look up what its arguments are called, for example with "
        "`help(...)`.",
    ),
    Meaning(
        r"missing \d+ required",
        "wrong-arguments",
        "You call a function or layer with fewer arguments than it needs. The error names what "
        "is missing.",
    ),
    Meaning(
        r"takes \d+ positional|takes from \d+|takes no arg",
        "wrong-arguments",
        "You call a function or layer with more arguments than it takes. If it is a method "
        "that you wrote, check that its definition lists `self` first, since Python counts that.",
    ),
    Meaning(
        r"must match the size of tensor",
        None,
        "The line that fails combines two tensors whose shapes cannot be broadcast together. "
        "Torch lines the two shapes up at the right, and each pair of sizes must be equal, "
        "unless one of them is 1.",
        is_about_error_site=True,
    ),
    Meaning(
        r"mat1 and mat2 shapes|batch2 tensor|size mismatch, got",
        None,
        "Your code multiplies two matrices whose shapes do not fit. In `a @ b`, the last size of "
        "`a` must equal the second-to-last size of `b`, and any leading dimensions must "
        "broadcast. Likewise, the last size of a linear layer's input must be the input size "
        "that the layer was built with.",
    ),
    Meaning(
        r"\^: 'Tensor'|bitwise_xor",
        "caret-for-power",
        "Your code uses `^`, which in Python means an operation on bits, and not a power. A "
        "power is written with `**`.",
    ),
]
