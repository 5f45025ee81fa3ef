"""solutions/gpt2_in_one_file.py. tests/test_chapters/test_sources.py holds it up to date."""

import ast
import re
import runpy
import subprocess
import sys

import pytest
import torch

import gptref
from gptcourse.authoring.one_file import ONE_FILE
from gptcourse.learner.export.imports import COURSE_PACKAGES
from gptref.io.gpt2_layout import gpt2_shapes
from gptref.io.hub import HUB_IDS, PINNED_REVISIONS
from support import KNOWN, PROMPT, ROOT, run

PATH = ROOT / ONE_FILE
B, T, D, H, V, K = 2, 5, 12, 3, 17, 6
SIZES = {"B": B, "T": T, "D": D, "H": H, "V": V, "k": K, "1": 1, "T + 1": T + 1}
SIZES |= {"3D": 3 * D, "4D": 4 * D, "D/H": D // H, "dv": D // H}
SIZES |= {"Tq": T, "Tk": T, "M": T, "N": T}
SMALL = {"vocab_size": V, "context_length": 7, "d_model": D, "n_heads": H, "n_layers": 2}


@pytest.fixture(scope="module")
def one_file():
    return runpy.run_path(str(PATH))


def random_tensors():
    shapes = gpt2_shapes(gptref.GPTConfig(**SMALL))
    return {name: torch.randn(shape) for name, shape in shapes.items()}


def small_model(namespace, tensors):
    model = namespace["GPT"](namespace["GPTConfig"](**SMALL))
    namespace["load_gpt2_weights"](model, tensors)
    return model.eval()


def test_it_stands_alone_and_speaks_to_a_reader():
    text = PATH.read_text("utf-8")
    assert not re.search(rf"(from|import) ({'|'.join(COURSE_PACKAGES)})", text)
    assert not re.search("CourseError|Do not |The check |The reference's", text)
    assert PINNED_REVISIONS[HUB_IDS["gpt2"]] in text


def test_it_passes_ruff():
    assert run("check", PATH, module="ruff").returncode == 0
    assert run("format", "--check", PATH, module="ruff").returncode == 0


def test_a_small_model_gives_the_references_logits(one_file):
    tensors, ids = random_tensors(), torch.randint(V, (B, T))
    model, reference = small_model(one_file, tensors), small_model(vars(gptref), tensors)
    assert torch.equal(model(ids), reference(ids))


def test_sampling_from_one_token_is_greedy_even_beyond_the_context(one_file):
    model, ids = small_model(one_file, random_tensors()), torch.randint(V, (1, T))
    sampled = one_file["generate_sampled"](model, ids, 6, top_k=1)
    assert torch.equal(sampled, gptref.generate_greedy(model, ids, 6, SMALL["context_length"]))


def has_shape(tensor, stated):
    names = [name.strip() for name in stated.split(",") if name.strip()]
    shape = list(tensor.shape)
    if names[0] == "...":
        names = names[1:]
        shape = shape[-len(names) :]
    return shape == [SIZES[name] for name in names]


def test_every_shape_comment_is_true(monkeypatch):
    text = PATH.read_text("utf-8")
    comments = {}
    for number, line in enumerate(text.split("\n"), start=1):
        if found := re.search(r"\S  # (\(.*)", line):
            comments[number] = found[1]
    seen = set()

    def checked(value, number):
        tensors = value if isinstance(value, tuple) else (value,)
        shapes = re.findall(r"\((.*?)\)", comments[number])
        if comments[number].endswith("each"):
            shapes *= len(tensors)
        # In `_, weights = ...`, the one shape is that of the tensor which is kept.
        for tensor, stated in zip(tensors[-len(shapes) :], shapes, strict=True):
            assert has_shape(tensor, stated), f"line {number}: the shape is {tuple(tensor.shape)}"
        seen.add(number)
        return value

    tree = ast.parse(text)
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign | ast.Return) and node.end_lineno in comments:
            arguments = [node.value, ast.Constant(node.end_lineno)]
            node.value = ast.Call(ast.Name("checked", ast.Load()), arguments, [])
    namespace = {"__name__": "builtins", "checked": checked}  # A dataclass looks its module up.
    exec(compile(ast.fix_missing_locations(tree), PATH, "exec"), namespace)

    model, ids = small_model(namespace, random_tensors()), torch.randint(V, (B, T))
    namespace["generate_sampled"](model, ids, 1, temperature=0.8, top_k=K, top_p=0.9)
    monkeypatch.setitem(SIZES, "B", 1)  # Greedy decoding takes a single text.
    namespace["generate_greedy"](model, ids[:1], 1, T)
    main = next(node for node in tree.body if getattr(node, "name", "") == "main")
    assert seen == {number for number in comments if number < main.lineno}


def test_the_real_weights_give_the_references_logits(one_file, gpt2, tokenizer):
    ids = gptref.encode_prompt(tokenizer, PROMPT)
    with torch.no_grad():
        torch.testing.assert_close(one_file["load_gpt2"]()(ids), gpt2(ids))


@pytest.mark.slow
def test_it_runs_as_its_header_says(weights):
    printed = subprocess.check_output(
        [sys.executable, "-X", "utf8", PATH, PROMPT], encoding="utf-8"
    )
    assert printed.startswith(f"Greedy:  {PROMPT}{KNOWN[0]['greedy_text']}\nSampled: {PROMPT}")
