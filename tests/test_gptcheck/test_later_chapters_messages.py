"""Mistakes of chapters 10 to 20 that give the same results as others, or none that can be read."""

import pytest

from gptcheck import evaluate
from gptcheck.notebooks.assembling import define_answer
from gptcheck.topics import ch20_serving
from support import edited_source

ADDITIVE = "(1.0 - {}.float()) * -1e9"
MASK = "(ids != 0)[:, None, None, :]"
ATTEND = "attend_heads(self.query(x), self.key(x), self.value(x), self.n_heads, mask)"
BY_HAND = """[f(x).view(*x.shape[:2], self.n_heads, -1) for f in (self.query, self.key, self.value)]
        q, k, v = (each.transpose(1, 2) for each in mixed)
        scores = q @ k.mT / q.shape[-1] ** 0.5
        mixed = (({}).softmax(-1) @ v).transpose(1, 2).flatten(2)"""


def report_on(name, *texts):
    return evaluate(name, define_answer(name, edited_source(name, *texts)))


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("padding_mask", MASK, ADDITIVE.format(MASK)),
        ("padding_mask", MASK, "torch.where(ids == 0, -math.inf, 0.0)[:, None, None]"),
        ("EncoderAttention", "n_heads, mask)", f"n_heads, {ADDITIVE.format('mask')})"),
        ("EncoderAttention", ATTEND, BY_HAND.format("scores + mask")),
        ("BERT", "padding_mask(ids)", ADDITIVE.format(MASK)),
    ],
)
def test_an_additive_mask_is_told_as_another_convention(name, old, new):
    report = report_on(name, old, new)
    assert report.causes == ("mask-additive",), report.message
    assert "wrong number" not in report.message
    if "1e9" in new or "inf" in new:
        assert new in str(report.places[0])


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("padding_mask", MASK, "(ids != 0).view(len(ids), 1, -1, 1)"),
        ("EncoderAttention", "n_heads, mask)", "n_heads, mask.view(len(x), 1, -1, 1))"),
        ("EncoderAttention", ATTEND, BY_HAND.format("scores - 1e9 * ~mask.mT")),
        ("BERT", "padding_mask(ids)", "(ids != 0)[:, None, :, None]"),
    ],
)
def test_a_mask_on_the_queries_is_told_as_hiding_rows(name, old, new):
    report = report_on(name, old, new)
    assert len(report.causes) == 1 and "hides whole rows" in report.message, report.message


def test_an_additive_mask_that_is_added_is_not_blamed_for_another_mistake():
    added = BY_HAND.format(f"2 * scores + {ADDITIVE.format('mask')}")
    assert "mask-additive" not in report_on("EncoderAttention", ATTEND, added).causes


@pytest.mark.parametrize(
    "targets",
    [
        "torch.tensor([tokens[start + length] for start in starts])",
        "tokens[places + 1][:, -1:]",
    ],
)
def test_one_target_for_each_window_is_told_as_too_few(targets):
    report = report_on("make_batch", "tokens[places + 1]", targets)
    assert report.causes == ("one-target-per-window",), report.message


@pytest.mark.filterwarnings("ignore:The use of `x.T`")
@pytest.mark.parametrize(
    "grad_weight",
    ["grad_y.T @ x", "(x.T @ grad_y).T", "grad_y.t().mm(x)", "torch.einsum('to,ti', grad_y, x).T"],
)
def test_a_product_for_one_matrix_is_told_as_ignoring_the_batch(grad_weight):
    report = report_on(
        "linear_backward",
        *("    grad_rows, rows = grad_y.flatten(0, 1), x.flatten(0, 1)\n", ""),
        *("grad_rows.T @ rows", grad_weight),
        *("grad_rows.sum(dim=0)", "grad_y.sum(dim=(0, 1))"),
    )
    assert report.causes == ("batch-dimensions-ignored",), report.message


def test_no_message_gives_away_the_correction_factor():
    report = report_on("running_softmax", "total * torch.exp(top - new_top)", "total")
    assert report.causes == ("old-sum-not-rescaled",)
    assert not [mistake.id for mistake in ch20_serving.MISTAKES if "exp(" in mistake.message]


def test_two_mistakes_with_one_id_are_both_told():
    report = report_on("cached_block", "block.norm1(x)", "x", "block.norm2(x)", "x")
    assert report.causes == ("norm-missing",)
    assert "Attention reads" in report.message and "feed-forward layer reads" in report.message
