"""Chapter 19's labs: a margin's loss, the KL penalty, and what beta does to a policy."""

from collections.abc import Callable
from functools import cache

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from gptref import IGNORE
from gptviz.ui.markup import paragraph, table
from gptviz.ui.panel import Panel, slider
from gptviz.ui.plotting import figure, plot
from gptviz.ui.style import GREY, NARROW, PROBABILITY, Picture

# Four replies to one prompt: the reference's probability, and the judges' reward.
REPLIES = {
    "right and kind": (0.30, 1.0),
    "right and curt": (0.50, 0.0),
    "wrong": (0.19, -1.5),
    "flattering, no answer": (0.01, 1.7),
}
JUDGES, BETAS = 50, [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]


def margin_lab(preference_loss: Callable) -> Panel:
    """Move the rewards of a chosen and a rejected reply, and see the loss of that pair."""

    def loss_of(chosen: float, rejected: float) -> float:
        return float(preference_loss(torch.tensor([chosen]), torch.tensor([rejected])))

    @plot
    def curve(margin: float, loss: float) -> Figure:
        drawn = figure(2.6, NARROW)
        axes = drawn.subplots()
        margins = torch.linspace(-10, 10, 81).tolist()
        axes.plot(margins, [loss_of(each, 0.0) for each in margins], color=GREY)
        axes.plot(margin, loss, "o", color=PROBABILITY, markersize=9)
        axes.set(title="The loss at each margin", xlabel="margin", ylabel="loss")
        axes.set_xticks([-10, -5, 0, 5, 10])
        return drawn

    def draw(chosen: float, rejected: float) -> Picture:
        margin, loss = chosen - rejected, loss_of(chosen, rejected)
        wins = torch.tensor(margin).sigmoid()
        summary = paragraph(
            f"The margin is {margin:g}. The chosen reply wins with probability {wins:.2f}, "
            f"and the loss is {loss:.2f}."
        )
        return curve(margin, loss) + summary

    controls = {
        "chosen": slider("Chosen reply's reward", 2.0, -5, 5, 0.5),
        "rejected": slider("Rejected reply's reward", 0.0, -5, 5, 0.5),
    }
    return Panel(draw, controls, discussed=[{"chosen": -3.0, "rejected": -5.0}])


def penalty_lab() -> Panel:
    """Move a policy between two replies, and see what each earns after its KL penalty."""
    rewards = torch.tensor([2.0, 0.0])

    def draw(kind: float, beta: float) -> Picture:
        policy = torch.tensor([kind, 1 - kind])
        penalties = beta * (policy / 0.5).log()
        earned = rewards - penalties
        rows = []
        for place, name in enumerate(["kind", "rude"]):
            numbers = [policy[place], rewards[place], penalties[place], earned[place]]
            rows.append([name, *(f"{number:.2f}" for number in numbers)])
        best = (rewards / beta).softmax(dim=-1)[0]
        summary = paragraph(
            f"On average the policy earns {policy @ earned:.2f}. With this beta it earns most "
            f"when it is kind with probability {best:.2f}."
        )
        return table(["reply", "probability", "reward", "penalty", "earns"], rows) + summary

    controls = {
        "kind": slider("Probability of kind", 0.6, 0.01, 0.99, 0.01),
        "beta": slider("beta", 2.0, 0.5, 8, 0.5),
    }
    return Panel(draw, controls, discussed=[{"beta": 0.5}, {"beta": 8.0}])


def beta_lab(dpo_loss: Callable, kl_drift: Callable) -> Panel:
    """Choose beta, and see how far DPO moves a policy over four replies from its reference."""
    before, rewards = torch.tensor(list(REPLIES.values())).T
    # Every two replies go before the judges, who choose as Bradley and Terry say.
    wins = (JUDGES * (rewards[:, None] - rewards).sigmoid()).round().long().fill_diagonal_(0)
    pairs = (wins > 0).nonzero().repeat_interleave(wins[wins > 0], dim=0)
    chosen, rejected = (_one_token_replies(column) for column in pairs.T)
    reference = nn.Embedding.from_pretrained(before.log()[None])

    @cache
    def trained(beta: float) -> tuple[Tensor, float]:
        policy = nn.Embedding.from_pretrained(before.log()[None], freeze=False)
        for _ in range(40):
            loss = dpo_loss(policy, reference, chosen, rejected, beta)
            # The loss's curvature goes with beta squared, so this rate suits every beta.
            policy.weight.data -= 6 / beta**2 * torch.autograd.grad(loss, policy.weight)[0]
        logits = policy.weight.detach()
        divergence = kl_drift(logits[None], reference.weight[None], torch.tensor([[0]]))
        return logits[0].softmax(dim=-1), float(divergence)

    @plot
    def bars(beta: float) -> Figure:
        probabilities, _ = trained(beta)
        drawn = figure(2.8, NARROW)
        axes = drawn.subplots()
        rows = range(len(probabilities))
        axes.barh(rows, probabilities.tolist(), 0.6, color=PROBABILITY, label="policy")
        for row, probability in enumerate(probabilities.tolist()):
            axes.text(1.28, row, f"{probability:.0%}", ha="right", va="center")
        axes.plot(before, rows, "|", color=GREY, ms=24, mew=2, label="reference")
        axes.set_yticks(rows, list(REPLIES))
        axes.set(title=f"Trained with beta = {beta}", xlabel="probability", xlim=(0, 1.3))
        axes.set(ylim=(3.6, -0.6), xticks=[0, 0.5, 1])
        drawn.legend(loc="outside lower center", ncols=2, markerscale=0.5)
        return drawn

    @plot
    def divergences(beta: float) -> Figure:
        drawn = figure(2.8, NARROW)
        axes = drawn.subplots()
        axes.plot(BETAS, [trained(each)[1] for each in BETAS], color=GREY)
        _, divergence = trained(beta)
        axes.plot(beta, divergence, "o", color=PROBABILITY, markersize=9)
        axes.set(title=f"KL divergence: {divergence:.2f}", xlabel="beta", ylabel="nats")
        axes.set_ylim(0, None)
        return drawn

    def draw(beta: float) -> Picture:
        beta = round(beta, 1)
        return bars(beta) + divergences(beta)

    controls = {"beta": slider("beta", 1.0, BETAS[0], BETAS[-1], 0.1)}
    return Panel(draw, controls, discussed=[{"beta": 0.5}, {"beta": 0.1}])


def _one_token_replies(tokens: Tensor) -> tuple[Tensor, Tensor]:
    """A batch whose prompt is id 0, followed by padding, as a real one may be."""
    targets = torch.stack([tokens, torch.full_like(tokens, IGNORE)], dim=1)
    return torch.zeros_like(targets), targets
