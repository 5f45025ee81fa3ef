import linecache
import random
import re
from collections import Counter
from itertools import combinations

import pytest
import torch

import gptref
from gptcheck.whole_model import BugHunt, counting, running
from gptcheck.whole_model.behaviours import observe_behaviours
from gptcheck.whole_model.bugs import BUGS
from gptcheck.whole_model.hunt import write_code
from gptcheck.whole_model.model import GPT
from gptcheck.whole_model.notebook import SETUP, build_cells, choose_hidden_bugs
from gptcheck.whole_model.parts import PARTS, locate, model_with, source_of
from gptcheck.whole_model.running import SMALL, SMALL_IDS, build, small_weights
from support import ROOT

BY_NAME = {repr(bug): bug for bug in BUGS}
VARIANCE = BY_NAME["row_variances:variance-n-minus-1"]
SCALE = BY_NAME["attention_scores:scale-missing"]
DROPOUT = BY_NAME["TransformerBlock:dropout-in-eval"]
THREE = (VARIANCE, SCALE, DROPOUT)
# Right rewritings, which round differently. Each is left out where a bug has taken its text.
REWRITINGS = [
    ("((x - mean) ** 2).mean(dim=-1, keepdim=True)", "(x - mean).norm(2, -1, True) ** 2 / 20"),
    ("/ torch.sqrt(variance + self.eps)", "* torch.rsqrt(variance + self.eps)"),
    ("/ math.sqrt(q.shape[-1])", "* q.shape[-1] ** -0.5"),
    ("= gelu(self.expand(x))", "= gelu(self.expand(x).double()).float()"),
]


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    def refuse():
        raise gptref.CourseError("There is no network.")

    monkeypatch.setattr(gptref, "gpt2_tokenizer", refuse)


def notebook_source(bugs):
    return "\n\n".join([SETUP.format(code=write_code(THREE)), *(source_of(p, bugs) for p in PARTS)])


def define(source):
    linecache.cache["<cell>"] = (0, None, source.splitlines(keepends=True), "<cell>")
    namespace = {"__name__": "__main__"}
    exec(compile(source, "<cell>", "exec"), namespace)
    return namespace["GPT"]


def edited(bugs, *texts):
    """The notebook's GPT with these bugs left in it, after the learner's own replacements."""
    source = notebook_source(bugs)
    for old, new in zip(texts[::2], texts[1::2], strict=True):
        assert old in source
        source = source.replace(old, new)
    return define(source)


def count(gpt, bugs=THREE):
    return counting.count_bugs(gpt, bugs, observe_behaviours(gpt))


@pytest.fixture
def shown(capsys):
    def show(method, *arguments, bugs=THREE, **options):
        getattr(BugHunt(write_code(bugs)), method)(*arguments, **options)
        return capsys.readouterr().out

    return show


@pytest.mark.parametrize("is_training", [False, True])
def test_the_model_without_bugs_is_the_reference(is_training):
    models = [build(each, SMALL, small_weights()).train(is_training) for each in (GPT, gptref.GPT)]
    with running.SteadyDropout():
        torch.testing.assert_close(*(model(SMALL_IDS) for model in models))


def test_every_bug_is_silent_shows_in_the_results_and_has_a_known_cause():
    causes = (ROOT / "tests" / "cause_ids.txt").read_text().split()
    assert len({bug.digest for bug in BUGS}) == len(BUGS)
    for bug in BUGS:
        assert bug.cause in causes and counting.can_be_told_apart((bug,)), bug
        assert "#" not in source_of(bug.part, [bug]) and len(locate(bug)[1]) <= 2


def test_a_stored_code_keeps_its_meaning():
    assert write_code(THREE) == "1-b184e2f8b5f8-d081a4b28637-f83f30217a76"
    for code in ("2-" + SCALE.digest, "1-0123456789ab", "1", ""):
        with pytest.raises(gptref.CourseError, match="does not know the code"):
            BugHunt(code)


def test_the_count_is_right_in_any_order_of_fixing():
    for size in range(4):
        for left in combinations(THREE, size):
            assert count(edited(left)) == counting.Count(left)


def test_rounding_that_the_bugs_magnify_is_no_new_mistake():
    names = ["InputEmbedding:embeddings-not-added", "row_means:wrong-axis"]
    names += ["attention_scores:scale-wrong-size", "TransformerBlock:norm-reused"]
    bugs = tuple(BY_NAME[name] for name in names)
    assert count(edited(bugs, *REWRITINGS[0], *REWRITINGS[1]), bugs) == counting.Count(bugs)


ATTENTION_STEPS = """        weights = attention_weights(q, k)
        weights = F.dropout(weights, self.p, self.training)
        return self.out(merge_heads(weights @ v))"""
FUSED_ATTENTION = """        p = self.p if self.training else 0
        heads = F.scaled_dot_product_attention(q, k, v, dropout_p=p, is_causal=True)
        return self.out(merge_heads(heads))"""


@pytest.mark.parametrize(
    ("texts", "left"),
    [
        (["x.var(dim=-1,", "x.var(unbiased=False, dim=-1,"], (SCALE, DROPOUT)),
        (["= LayerNorm(", "= nn.LayerNorm("], (SCALE, DROPOUT)),
        (["= attention_weights(q,", "= attention_weights(q / q.size(3) ** 0.5,"], THREE[::2]),
        ([ATTENTION_STEPS, FUSED_ATTENTION], THREE[::2]),
        (
            ["F.dropout(update, self.p)", "nn.Dropout(self.p).train(self.training)(update)"],
            THREE[:2],
        ),
        (["gelu", "activation", "FeedForward", "MLP", "split_heads", "cut"], THREE),
        (["= gelu(self.expand(x))", "= F.gelu(self.expand(x), approximate='tanh')"], THREE),
        (["nn.ModuleList([", "nn.Sequential(*["], THREE),
    ],
)
def test_a_fix_or_a_rewriting_in_the_learners_own_way_counts(texts, left):
    assert count(edited(THREE, *texts)) == counting.Count(left)


@pytest.mark.parametrize(
    ("texts", "left", "spoiled"),
    [
        (["= gelu(", "= F.gelu("], THREE, [3]),
        (["0.5 * x", "math.nan * x"], THREE, [3]),
        (["k.transpose(-2, -1)", "k.transpose(-2, -1) / 8"], THREE[::2], [4]),
        (["F.dropout(update, self.p)", "update"], THREE[:2], [5]),
        (["in self.blocks", "in self.blocks[1:]", "x + self.pos", "x - self.pos"], THREE, [1, 6]),
        (["self.head.weight = self.embedding.token.weight", ""], THREE, []),
        (["self.head(x)", "self.head(x.detach())"], THREE, []),
    ],
)
def test_a_new_mistake_is_counted_beside_the_hidden_bugs(texts, left, spoiled):
    found = count(edited(THREE, *texts))
    assert found.has_new_mistake and found.hidden == left
    assert [part.number for part in found.spoiled_parts] == spoiled
    assert found.total == len(left) + max(len(spoiled), 1)


@pytest.mark.parametrize(
    ("name", "failed"),
    [
        ("MultiHeadAttention:dropout-in-eval", [0]),
        ("attention:mask-discarded", [1]),
        ("row_means:whole-tensor-statistic", [1, 2]),
        ("TransformerBlock:norm-reused", [3]),
        ("gelu:gelu-cubic-term", []),
    ],
)
def test_a_bug_fails_only_its_own_behaviours(name, failed):
    behaviours = observe_behaviours(model_with([BY_NAME[name]]))
    assert [index for index, each in enumerate(behaviours) if not each.is_right] == failed


def test_the_symptoms_give_nothing_away_and_the_hints_do_so_by_steps(shown):
    gpt = edited(THREE[1:])
    symptoms = shown("symptoms", gpt)
    assert symptoms.startswith("2 bugs remain. You have fixed 1 of 3.")
    assert "There is no network." in symptoms and "✗ Two runs" in symptoms
    assert not re.search(r"(?i)attention|dropout|block|norm|\bline\b|\bpart\b", symptoms)
    hint = shown("hint", gpt)
    assert "part 4" in hint and "scores" not in hint
    assert "`scores = q @ k.transpose(-2, -1)`" in shown("hint", gpt, explain=True)
    assert shown("original_code", 4).strip() == source_of(PARTS[3], THREE)


def test_the_end_of_the_hunt(shown):
    symptoms = shown("symptoms", edited(()))
    written, right = re.findall(r"writes?: (.*)", symptoms)
    assert symptoms.startswith("No bugs remain.") and written == right and "✗" not in symptoms
    assert shown("hint", edited(())).startswith("No bugs remain")


def test_a_new_mistake_is_told_as_the_learners_own(shown):
    gpt = edited((), "F.dropout(weights, self.p, self.training)", "weights")
    symptoms = shown("symptoms", gpt)
    assert symptoms.startswith("At least 1 bug remains.") and "only in training" in symptoms
    assert "you have changed in part 4" in shown("hint", gpt)


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("= gelu(", "= gleu(", r"(?s)NameError.*`FeedForward.forward`, line \d+.*gleu.*restart"),
        ("n_heads * d_head", "768", "built with D = 20"),
        ("return self.head(x)", "self.head(x)", "returns `None`"),
        ("self.head(x)", "self.head(x[:, -1])", r"a tensor of shape \(3, 37\)"),
        ("self.query", "self.q", "no parameter called `blocks.0.attention.query.weight`"),
        ("4 * d_model", "2 * d_model", r"has shape \(40, 20\)"),
        (", bias=False", "", "`head.bias`, and GPT-2 has none"),
        ("for block in self.blocks:", "while block := self.blocks[0]:", "a loop that never ends"),
    ],
)
def test_a_model_that_does_not_run_is_told_why(old, new, told, shown, monkeypatch):
    if "while" in new:
        monkeypatch.setattr(running, "SMALL_SECONDS", 0.3)
    message = shown("symptoms", edited(THREE, old, new))
    assert message.startswith("Your model does not run") and re.search(told, message)


def test_what_the_learner_prints_is_shown_once(shown):
    gpt = edited(THREE, "x = self.embedding(ids)", "x = self.embedding(ids); print(x.shape)")
    random_state = torch.get_rng_state()
    assert shown("symptoms", gpt).count("torch.Size([3, 7, 20])") == 1
    assert torch.equal(random_state, torch.get_rng_state())


def test_the_notebook_differs_only_in_its_bugs_and_their_code():
    other = tuple(BY_NAME[name] for name in ("gelu:gelu-cubic-term", "GPT:norm-missing"))
    pairs = zip(build_cells(1, THREE), build_cells(1, (*other, VARIANCE)), strict=True)
    for first, second in pairs:
        if first.cell_type == "markdown":
            assert first.source == second.source
        else:
            prose = re.compile(r'""".*"""|#.*')
            assert prose.findall(first.source) == prose.findall(second.source)


def test_the_learners_own_kinds_of_mistake_come_more_often():
    def times_chosen(mistakes):
        draws = (choose_hidden_bugs(1, mistakes, (), random.Random(seed)) for seed in range(20))
        return Counter(bug for (bug,) in draws)[SCALE]

    assert times_chosen({("attention_scores", "scale-missing")}) >= 8 > 2 * times_chosen(set())


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(120))
def test_the_count_is_right_all_the_way_for_many_seeds(seed):
    rng = random.Random(seed)
    wanted = 1 + seed % len(PARTS)
    bugs = choose_hidden_bugs(wanted, set(), (), rng)
    assert len({bug.part for bug in bugs}) == wanted
    for size in range(wanted + 1):
        left = set(rng.sample(bugs, size))
        source = notebook_source(left)
        for old, new in REWRITINGS:
            source = source.replace(old, new)
        found = count(define(source), bugs)
        assert set(found.hidden) == left and not found.has_new_mistake
    for extra in rng.sample(BUGS, 2):
        if all(extra.part is not bug.part for bug in bugs):
            found = count(model_with([*bugs, extra]), bugs)
            assert set(found.hidden) == set(bugs) and found.spoiled_parts == (extra.part,)
