"""Right models in unusual styles. The audit may not know one, but it never blames it."""

import pytest

from foreign_gpts import build
from gptcheck import audit

MIXING = "mixed = self.drop(shares) @ v"
HEAD = "return self.predict(x)"
POINTWISE = """class Pointwise(nn.Conv1d):
    def forward(self, x):
        return super().forward(x.mT).mT


class Look("""
LOOP_OVER_HEADS = """mixed = torch.zeros_like(v)
        for head in range(self.heads):
            scores = q[:, head] @ k[:, head].mT / self.size**0.5
            scores = scores.masked_fill(self.hidden.bool()[:count, :count], -torch.inf)
            mixed[:, head] = scores.softmax(-1) @ v[:, head]"""
LOOP_OVER_POSITIONS = """pieces = []
        for t in range(1, count + 1):
            scores = q[:, :, t - 1 : t] @ k[:, :, :t].mT / self.size**0.5
            pieces.append(scores.softmax(-1) @ v[:, :, :t])
        mixed = torch.cat(pieces, dim=2)"""
DIVIDES_LAST = """powers = (scores - scores.amax(-1, keepdim=True)).exp()
        mixed = powers @ v / powers.sum(-1, keepdim=True)"""
FROZEN_SINUSOIDS = """angles = torch.arange(context)[:, None] / 1e4 ** torch.linspace(0, 1, 12)
        self.places = nn.Embedding.from_pretrained(torch.cat([angles.sin(), angles.cos()], 1))"""
CHECKPOINTED = """from torch.utils.checkpoint import checkpoint
            x = checkpoint(layer, x, use_reentrant=True) if self.training else layer(x)"""
IN_AN_OBJECT = """from types import SimpleNamespace
        return SimpleNamespace(logits=self.predict(x)), None"""

# Each is some edits of the style "spelled_out", with the choice that must be listed, if any.
RIGHT = {
    "convolutions of width 1": (
        ["class Look(", POINTWISE, "join = nn.Linear(width,", "join = Pointwise(kernel_size=1, "
         "in_channels=width, out_channels="],
        None,
    ),
    "a loop that fills in the heads": ([MIXING, LOOP_OVER_HEADS], "separate-heads"),
    "values detached in evaluation": (
        [MIXING, "mixed = shares @ (v if self.training else v.detach())"],
        None,
    ),
    "frozen sinusoids": (
        ["self.places = nn.Embedding(context, width)", FROZEN_SINUSOIDS],
        "sinusoidal-positions",
    ),
    "a padded head": (
        ["(width, vocabulary,", "(width, 64,", HEAD, f"{HEAD}[..., :50]"],
        "padded-head",
    ),
    "positions first": (
        ["where = ", "ids = ids.T\n        where = ", HEAD, f"{HEAD}.transpose(0, 1)"],
        "sequence-first",
    ),
    "capped scores": (["/ self.size**0.5", "/ self.size**0.5\n        scores = 50 * "
                       "(scores / 50).tanh()"], "capped-scores"),
    "checkpointing": (["x = layer(x)", CHECKPOINTED], None),
    "logits in an object in a tuple": ([HEAD, IN_AN_OBJECT], None),
}  # fmt: skip
NOT_KNOWN = {
    "a loop over the positions": [MIXING, LOOP_OVER_POSITIONS],
    "a softmax that divides last": [MIXING, DIVIDES_LAST],
    "a scaled norm": ["x = self.tidy(x)", "x = self.tidy(x) * 0.2"],
    "no output layer": ["self.join = nn.Linear(width, width)", "self.join = nn.Identity()"],
    "one-hot vectors": [
        *("nn.Embedding(vocabulary, width)", "nn.Linear(vocabulary, width, bias=False)"),
        *("self.words(ids)", "self.words(torch.eye(50)[ids])"),
    ],
}


@pytest.mark.parametrize("name", RIGHT)
def test_an_unusual_right_model_passes(name, tmp_path):
    edits, choice = RIGHT[name]
    report = audit(build("spelled_out", tmp_path, *edits, depth=1))
    assert report.passed, report.message
    assert set(report.choices) - {"untied-head"} == {choice} - {None}


@pytest.mark.parametrize("name", NOT_KNOWN)
def test_a_right_design_that_is_not_known_is_not_blamed(name, tmp_path):
    report = audit(build("spelled_out", tmp_path, *NOT_KNOWN[name], depth=1))
    assert report.verdict == "unknown" and report.places, report.message
