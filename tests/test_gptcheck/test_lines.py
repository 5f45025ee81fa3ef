"""Which lines a diagnosis shows, in what order, and what it claims of them."""

import pytest

from answers.batches import SAMPLES, entries
from gptcheck import evaluate
from gptcheck.judging.findings import Place, Reason, point_to
from gptcheck.notebooks.assembling import define_answer

# Answers with loops, dicts, lambdas and helpers. Only the lines that must change are marked.
# A note that begins "not first:" marks one whose faulty line is shown after another.
ENTRIES = entries(SAMPLES.with_name("faulty_lines.txt"))


def check(name, source):
    report = evaluate(name, define_answer(name, source))
    shown = [line for line in report.message.splitlines() if line in map(str, report.places)]
    assert shown == [str(place) for place in report.places], report.message
    return report


def lines_of(report):
    return [place.line for place in report.places]


def highlighted(place):
    return place.text[place.start : place.end]


@pytest.mark.lengthy
@pytest.mark.parametrize("entry", ENTRIES, ids=str)
def test_the_first_line_shown_is_the_faulty_one(entry):
    report = evaluate(entry.exercise, entry.answer)
    assert entry.is_pointed_to(report), report.message
    if not entry.note.startswith("not first:"):
        assert entry.is_pointed_to_first(report), report.message


def test_a_pointer_keeps_the_order_of_its_lines():
    places = [Place("f", 9), Place("f", 2), Place("f", 9, start=1, end=2)]
    assert point_to(places, Reason.BEST_GUESS).places == tuple(places[:2])


def test_a_known_mistake_shows_its_one_expression_inside_a_dict():
    source = """def layer_norm(x, scale, shift, eps=1e-5):
    stats = {
        "mean": x.mean(-1, keepdim=True),
        "var": x.std(-1, keepdim=True).square(),
    }
    normed = (x - stats["mean"]) * (stats["var"] + eps).rsqrt()
    return normed * scale + shift"""
    report = check("layer_norm", source)
    assert lines_of(report) == [4] and "std" in highlighted(report.places[0])


def test_a_missing_step_shows_the_line_that_uses_the_unchanged_value():
    source = """def cached_attention(layer, n_heads, x, cache):
    q, k, v = layer.query(x), layer.key(x), layer.value(x)
    keys = torch.cat([cache[0], k], dim=1)
    values = torch.cat([cache[1], v], dim=1)
    y = attend_heads(q, keys, values, n_heads, cache_mask(x.shape[1], cache[0].shape[1]))
    return layer.out(y), (k, v)"""
    assert lines_of(check("cached_attention", source)) == [6]


def test_an_innocent_line_that_raises_comes_after_the_faulty_one():
    source = """def loss_backward(logits, targets):
    truth = F.one_hot(targets)
    probabilities = logits.softmax(dim=-1)
    return (probabilities - truth) / targets.numel()"""
    assert lines_of(check("loss_backward", source)) == [2, 4]


def test_a_layer_that_is_made_wrongly_is_shown_in_the_constructor():
    source = """class FeedForward(nn.Module):
    def __init__(self, d_model):
        super().__init__()
        self.expand = nn.Linear(d_model, 4 * d_model)
        self.bend = nn.ReLU()
        self.project = nn.Linear(4 * d_model, d_model)

    def forward(self, x):
        bent = self.bend(self.expand(x))
        return self.project(bent)"""
    report = check("FeedForward", source)
    assert report.places[0].line == 5 and highlighted(report.places[0]) == "nn.ReLU()"


def test_a_part_is_not_confused_with_one_whose_name_is_longer():
    source = """class LayerNorm(nn.Module):
    def __init__(self, d_model, eps=1e-5):
        super().__init__()
        self.scale = nn.Parameter(torch.eye(d_model).diag_embed())
        self.shift = nn.Parameter(torch.zeros(d_model))
        self.scale2 = float(eps)

    def forward(self, x):
        return layer_norm(x, self.scale, self.shift, self.scale2)"""
    assert lines_of(check("LayerNorm", source))[0] == 4


def test_a_line_that_a_patch_only_makes_up_for_comes_first():
    source = """def attend_one(query, keys, values):
    weights = softmax(keys @ query / len(query) ** 0.5)
    weighted = torch.diag(weights) @ values
    return weighted.mean(dim=0)"""
    assert lines_of(check("attend_one", source))[0] == 4


def test_each_of_two_known_mistakes_gets_its_line():
    source = """def layer_norm(x, scale, shift, eps=1e-5):
    mean = x.mean(axis=-1, keepdims=True)
    variance = x.var(axis=-1, keepdims=True)
    bottom = torch.sqrt(variance) + eps
    return scale * (x - mean) / bottom + shift"""
    assert sorted(lines_of(check("layer_norm", source))[:2]) == [3, 4]


def test_no_line_is_cleared_when_it_feeds_the_next_round_of_a_loop():
    source = """def attend_one(query, keys, values):
    scores = []
    for key in keys:
        scores.append(query @ key / len(query) ** 0.5)
        query = query.cos().flip(0)
    return softmax(torch.stack(scores)) @ values"""
    report = check("attend_one", source)
    assert "on that line or before it" not in report.message
    assert "reference" not in report.message
