"""The widgets of chapters 18 and 19: talking to a tuned model, and what beta does to a policy."""

from collections.abc import Callable, Mapping
from functools import cache

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from gptref import IGNORE, Tokenizer, chat, decode_stream, stream_ids
from gptviz.markup import chips, paragraph, table, token_labels
from gptviz.panel import MAX_TOKENS, Panel, short_prompt, slider, text_box
from gptviz.real import Model
from gptviz.style import BLUE, GREY, ORANGE, Picture, figure, plot

MOST_NEW_TOKENS = 16
# Four replies to one prompt: the reference's probability, and the judges' reward.
REPLIES = {
    "right and kind": (0.30, 1.0),
    "right and curt": (0.50, 0.0),
    "wrong": (0.19, -1.5),
    "flattering, no answer": (0.01, 1.7),
}
JUDGES, BETAS = 50, [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]


def show_chat(tokenizer: Tokenizer, ids: list[int], learned: list[bool]) -> Picture:
    """A conversation's tokens, with those that are to be learned marked."""
    marked = [place for place, flag in enumerate(learned) if flag]
    captions = ["learn" if flag else "·" for flag in learned]
    return chips(token_labels(tokenizer, ids), captions, marked)


def assistant_lab(
    encode_chat: Callable, tokenizer: Tokenizer, models: Mapping[str, Model], question: str
) -> Panel:
    """Each model's likeliest reply, and which tokens of the last one's would count in training."""

    def draw(question: str) -> Picture:
        short_prompt(tokenizer, question)
        stop = tokenizer.eot_token
        ids, _ = encode_chat(chat(question, ""), tokenizer.encode_ordinary, stop)
        prompt, rows = torch.tensor([ids[:-1]]), []
        for name, model in models.items():
            new = list(stream_ids(model, prompt, MOST_NEW_TOKENS, 2 * MAX_TOKENS, stop))
            reply = "".join(decode_stream(tokenizer, new))
            ending = "stops" if len(new) < MOST_NEW_TOKENS else f"is cut off at {len(new)} tokens"
            rows.append([name, reply.replace("\n", "↵"), ending])
        whole = encode_chat(chat(question, reply), tokenizer.encode_ordinary, stop)
        note = paragraph("The last reply, as it would be if it were a training example:")
        return table(["model", "reply", "and then it"], rows) + note + show_chat(tokenizer, *whole)

    return Panel(draw, {"question": text_box("You", question)})


def beta_lab(dpo_loss: Callable, kl_drift: Callable) -> Panel:
    """A policy over four one-token replies, trained to the end by the learner's loss."""
    before, rewards = torch.tensor(list(REPLIES.values())).T
    # Every two replies go before the judges, who choose as Bradley and Terry say.
    wins = (JUDGES * (rewards[:, None] - rewards).sigmoid()).round().long().fill_diagonal_(0)
    pairs = (wins > 0).nonzero().repeat_interleave(wins[wins > 0], dim=0)
    chosen, rejected = (_one_token_replies(column) for column in pairs.T)
    reference = nn.Embedding.from_pretrained(before.log()[None])

    @cache
    def trained(beta: float) -> tuple[Tensor, float, float]:
        policy = nn.Embedding.from_pretrained(before.log()[None], freeze=False)
        for _ in range(40):
            loss = dpo_loss(policy, reference, chosen, rejected, beta)
            # The loss's curvature goes with beta squared, so this rate suits every beta.
            policy.weight.data -= 6 / beta**2 * torch.autograd.grad(loss, policy.weight)[0]
        logits = policy.weight.detach()
        drift = kl_drift(logits[None], reference.weight[None], torch.tensor([[0]]))
        gains = logits[0] - before.log()
        return logits[0].softmax(dim=-1), float(gains[0] - gains[1]), float(drift)

    @plot
    def draw(beta: float) -> Figure:
        beta = round(beta, 1)
        probs, margin, drift = trained(beta)
        drawn = figure(2.8)
        left, right = drawn.subplots(1, 2)
        bars = left.barh(range(len(probs)), probs.tolist(), 0.6, color=BLUE, label="policy")
        left.bar_label(bars, [f"{p:.0%}" for p in probs], padding=8)
        left.plot(before, range(len(probs)), "|", color=GREY, ms=24, mew=2, label="reference")
        left.set_yticks(range(len(probs)), list(REPLIES))
        left.set(title=f"Trained with beta = {beta}", xlabel="probability", xlim=(0, 1.2))
        left.set(ylim=(3.6, -0.6), xticks=[0, 0.5, 1])
        left.legend(loc="center right", markerscale=0.5)
        _, margins, drifts = zip(*map(trained, BETAS), strict=True)
        right.plot(BETAS, margins, "--", color=ORANGE, label=f"kind's gain over curt: {margin:.1f}")
        right.plot(BETAS, drifts, color=BLUE, label=f"drift: {drift:.2f}")
        right.axvline(beta, color=GREY, linestyle=":")
        right.set(title="Margin and drift", xlabel="beta", ylabel="nats", ylim=(0, None))
        right.legend()
        return drawn

    controls = {"beta": slider("beta", 1.0, BETAS[0], BETAS[-1], 0.1)}
    return Panel(draw, controls, discussed=[{"beta": 0.5}, {"beta": 0.1}])


def _one_token_replies(tokens: Tensor) -> tuple[Tensor, Tensor]:
    """A batch whose prompt is id 0, followed by padding, as a real one may be."""
    targets = torch.stack([tokens, torch.full_like(tokens, IGNORE)], dim=1)
    return torch.zeros_like(targets), targets
