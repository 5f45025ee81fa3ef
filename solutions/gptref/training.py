"""Chapter 10: from a text to a loss, and from a loss to better weights."""

import torch
from torch import Tensor, nn


def make_batch(tokens: Tensor, starts: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """Cut a batch out of a text: tokens (N,), starts (B,) -> the pair (inputs, targets).

    Both are (B, length). Row b of `inputs` begins at starts[b], and each target is the token
    that follows its input in the text. No start is so late that a target would be missing.
    """
    places = starts.unsqueeze(1) + torch.arange(length, device=starts.device)  # (B, length)
    return tokens[places], tokens[places + 1]


def next_token_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """The mean of -ln(probability of the target): logits (B, T, V), targets (B, T) -> shape ().

    targets[b, t] is the id that logits[b, t] should have predicted: it is shifted already.
    Either may be a slice that is not contiguous, which `view` refuses and `reshape` does not.
    It must be stable for logits such as 1000. Do not call torch's own cross-entropy.
    """
    log_probs = logits - logits.logsumexp(dim=-1, keepdim=True)
    return -log_probs.gather(-1, targets.unsqueeze(-1)).mean()


def train_step(
    model: nn.Module, optimizer: torch.optim.Optimizer, inputs: Tensor, targets: Tensor
) -> float:
    """Make exactly one update with `optimizer`, and return the loss before it, as a Python float.

    `model` maps inputs (B, T) to logits (B, T, V). It may arrive holding old gradients, and the
    update must come from this batch's alone, just as `backward` gives them. The batch need not
    be contiguous.
    """
    optimizer.zero_grad()
    loss = next_token_loss(model(inputs), targets)
    loss.backward()
    optimizer.step()
    return loss.item()


def held_out_loss(model: nn.Module, inputs: Tensor, targets: Tensor) -> float:
    """The loss on a batch as a Python float, measured in eval mode and recording no gradients.

    Afterwards the model is in the mode in which it arrived, with its weights unchanged, and torch
    records gradients as it did before. The batch need not be contiguous.
    """
    was_training = model.training
    model.eval()
    with torch.no_grad():
        loss = next_token_loss(model(inputs), targets)
    model.train(was_training)
    return loss.item()
