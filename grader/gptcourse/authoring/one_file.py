"""solutions/gpt2_in_one_file.py: the reference's GPT-2, joined into one file for readers."""

import ast
import textwrap
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import gptref
from gptcheck.notebooks.assembling import Part
from gptcheck.notebooks.statements import statements
from gptcheck.topics import EXERCISES
from gptcourse.authoring import one_file_ending
from gptcourse.learner.export.imports import import_lines
from gptcourse.learner.export.linker import REFERENCE_NOTE, Linker

ONE_FILE = Path("solutions") / "gpt2_in_one_file.py"
HEADER = '''\
"""GPT-2 in one file: the whole model, the loading of its trained weights, and generation.

To run it, install five packages and give it a prompt. The first run downloads about 550 MB.

    pip install torch numpy safetensors tokenizers huggingface_hub
    python gpt2_in_one_file.py "Data visualization empowers users to"

Each part is defined before it is used, so you can read from the top. For the big picture first,
read `GPT.forward` in section 7, and then `TransformerBlock.forward` in section 6.

A comment such as `# (B, T, D)` gives the shape of the tensor that its line computes.

    B    the batch size, which is the number of texts that are read at once
    T    the number of tokens in each text (at most 1024)
    D    the embedding dimension, which is the size of each token's vector (768)
    H    the number of attention heads (12), each of which has D/H features (64)
    V    the size of the vocabulary (50257)
    ...  any leading dimensions, such as B and T

`python course.py build` makes this file from solutions/gptref, so make any change there.
"""
'''
RULE = "# " + "-" * 98
# The config's checks of its own values are a help to learners, and are no part of GPT-2.
CHECKING_METHOD = "__post_init__"
CHECKING_HELPERS = {"CourseError", "_check_sizes"}


@dataclass(frozen=True)
class Section:
    title: str
    introduction: str
    names: list[str]  # What it defines. Whatever these need, and is not yet defined, comes too.


SECTIONS = [
    Section(
        "The sizes",
        "The four sizes of GPT-2 have the same code, and differ only in d_model, n_heads and "
        "n_layers.",
        ["GPTConfig"],
    ),
    Section(
        "Embeddings (chapter 01)",
        "A tokenizer has already cut the text into tokens, and given each token a whole number, "
        "its id. The model begins by turning each id into a vector of D numbers.",
        ["InputEmbedding"],
    ),
    Section(
        "Layer norm (chapter 02)",
        "Layer norm gives each token's vector a mean of 0 and a standard deviation of 1, and then "
        "applies a learned scale and shift. So the next layer gets numbers of a steady size.",
        ["LayerNorm"],
    ),
    Section(
        "Attention (chapters 05 and 06)",
        "Attention is the only place where information moves between tokens. Each token makes a "
        "query, a key and a value. It compares its query with the keys of the tokens up to "
        "itself, and takes a weighted average of their values. H heads do this side by side.\n"
        "The first functions are written for any sizes. In GPT-2, the leading dimensions of the "
        "queries, keys and values are (B, H). Tq and Tk are both T, and dk and dv are both D/H.",
        ["attention", "causal_mask", "split_heads", "merge_heads", "MultiHeadAttention"],
    ),
    Section(
        "The feed-forward sublayer (chapter 03)",
        "Two linear layers in a row would amount to a single linear layer. So GELU stands between "
        "them: it is a smooth curve that keeps large positive numbers, and sends negative numbers "
        "close to 0.",
        ["FeedForward"],
    ),
    Section(
        "The transformer block (chapters 04 and 07)",
        "A sublayer never replaces x. It adds its output to x, and that sum is called a residual "
        "connection. So x, the residual stream, keeps the shape (B, T, D) through every block.",
        ["stack_blocks"],
    ),
    Section(
        "The whole model (chapter 08)",
        "After the last block, the LM head turns each token's vector into V logits. A logit is a "
        "score for one token of the vocabulary: the higher it is, the likelier that token is to "
        "come next.",
        ["GPT"],
    ),
    Section(
        "Loading the trained weights (chapter 08)",
        "A new model has random weights. The trained ones come from Hugging Face's conversion of "
        "OpenAI's checkpoint, which is a dictionary of tensors. In its names, wte and wpe are the "
        "token and position embeddings, h.0 is the first block, ln is a layer norm, and mlp is "
        "the feed-forward sublayer.",
        ["split_qkv", "load_gpt2_weights", "load_gpt2"],
    ),
    Section(
        "Generating text (chapter 09)",
        "The model predicts only one token. To write a text, we choose a token, append it, and "
        "run the model again. Greedy decoding always chooses the likeliest token. Sampling draws "
        "one at random: a temperature below 1 favours the likelier tokens, and top-k and top-p "
        "rule the unlikely ones out.",
        ["generate_greedy", "generate_sampled"],
    ),
    Section(
        "Running it", "Text becomes ids, the model adds more ids, and those become text.", ["main"]
    ),
]


def build_one_file(root: Path) -> tuple[Path, bytes]:
    """Return the file's path in a checkout, and its content."""
    # No exercise has a learner's answer, so the linker takes each from the reference.
    linker = Linker({name: Part(None, "for readers") for name in EXERCISES})
    blocks = []
    for number, section in enumerate(SECTIONS, start=1):
        blocks.append(_render_heading(f"{number}. {section.title}", section.introduction))
        first_new_piece = len(linker.pieces)
        for name in section.names:
            linker.add_from_module(name, _find_module(name))
        for piece in linker.pieces[first_new_piece:]:
            source = piece.source.removeprefix(REFERENCE_NOTE)
            if not statements(source)[0].binds & CHECKING_HELPERS:
                blocks.append(_shorten_definition(source))
    blocks.append('if __name__ == "__main__":\n    main()\n')
    body = "\n\n\n".join(blocks)

    used_names = {name for statement in statements(body) for name in statement.uses}
    used_imports = {imported for imported in linker.imports if imported.name in used_names}
    imports = "\n".join(import_lines(used_imports))
    return root / ONE_FILE, f"{HEADER}\n{imports}\n\n{body}".encode()


def _find_module(name: str) -> ModuleType:
    """Return the module from which a section's name is taken."""
    if hasattr(one_file_ending, name):
        return one_file_ending
    return gptref


def _render_heading(title: str, introduction: str) -> str:
    """Return the comment that opens a section, wrapped and between two rules."""
    paragraphs = [
        textwrap.fill(paragraph, len(RULE), initial_indent="# ", subsequent_indent="# ")
        for paragraph in [title, *introduction.split("\n")]
    ]
    return "\n".join([RULE, "\n#\n".join(paragraphs), RULE])


def _shorten_definition(source: str) -> str:
    """Return a definition with shorter docstrings, and without the config's checking method."""
    top = ast.parse(source).body[0]
    assert isinstance(top, ast.ClassDef | ast.FunctionDef)
    methods = [node for node in top.body if isinstance(node, ast.FunctionDef)]
    definitions: list[ast.ClassDef | ast.FunctionDef] = [top, *methods]
    lines = source.split("\n")
    for node in reversed(definitions):  # From the bottom up, so that line numbers stay true.
        if node.name == CHECKING_METHOD:
            del lines[node.lineno - 1 : node.end_lineno]
        elif ast.get_docstring(node):
            docstring = node.body[0]
            lines[docstring.lineno - 1 : docstring.end_lineno] = [_shorten_docstring(node)]
    return "\n".join(lines).rstrip()


def _shorten_docstring(node: ast.ClassDef | ast.FunctionDef) -> str:
    """Return a docstring cut down to its summary and a function's shapes, as indented source.

    The rest of it speaks to somebody who is writing the answer.
    """
    summary, *others = (ast.get_docstring(node) or "").split("\n\n")
    second_paragraph = others[0] if others else ""
    gives_shapes = "has shape" in " ".join(second_paragraph.split())
    if isinstance(node, ast.FunctionDef) and gives_shapes:
        text = f'"""{summary}\n\n{second_paragraph}\n"""'
    else:
        text = f'"""{summary}"""'
    return textwrap.indent(text, " " * node.body[0].col_offset)
