"""Chapter 17: optimizers."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn, rand, randint, randn, tensor

import gptref
from gptcheck.judging.calling import randomised
from gptcheck.judging.cases import Call, Case, Trial
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import Finding, finding
from gptcheck.mistakes import Edit, Meaning, Mistake
from gptref import GPT, GPTConfig
from gptref.challenges import ch17

ROUNDING = 1e-4  # 1 - 0.999 loses three of float32's seven digits.


def momentum_update() -> Iterator[Case]:
    yield Case(Call(tensor([1.0, -2.0]), tensor([0.5, 3.0]), tensor([2.0, -1.0]), 0.1))
    yield Case(Call(randn(3), randn(3), torch.zeros(3), 0.1), "at the first step")
    yield Case(Call(randn(2, 3), randn(2, 3), randn(2, 3), 0.3, 0.6), "with another beta")


def _moments(*shape: int) -> tuple[Tensor, Tensor, Tensor]:
    """A gradient, and averages such as earlier ones leave."""
    return randn(shape), randn(shape), 0.5 + rand(shape)


def adam_direction() -> Iterator[Case]:
    def case(when: str, *arguments: Any) -> Case:
        return Case(Call(*arguments), when, tolerance=ROUNDING)

    yield case("", tensor([2.0, -0.5]), tensor([0.3, 0.4]), tensor([0.02, 0.01]), 3)
    yield case("at the first step", tensor([2.0, -0.5]), torch.zeros(2), torch.zeros(2), 1)
    yield case("with other betas", *_moments(2, 3), 4, (0.7, 0.8))
    yield case("when eps is large", *_moments(2, 3), 2, (0.9, 0.95), 0.5)
    yield case("when a gradient is 0", tensor([0.0, 1.0]), torch.zeros(2), torch.zeros(2), 1)


def adamw_update() -> Iterator[Case]:
    def case(when: str, *arguments: Any) -> Case:
        return Case(Call(*arguments), when, tolerance=ROUNDING)

    state = tensor([2.0, -0.5]), tensor([0.3, 0.4]), tensor([0.02, 0.01])
    yield case("", tensor([1.0, -3.0]), *state, 3, 0.2, 0.4)
    yield case("with no decay", randn(2, 3), *_moments(2, 3), 40, 0.2)
    yield case("with other betas", randn(2, 3), *_moments(2, 3), 4, 0.3, 0.1, (0.7, 0.8))
    yield case("when eps is large", randn(4), *_moments(4), 2, 0.2, 0.4, (0.9, 0.999), 9.0)


def clip_gradients() -> Iterator[Case]:
    def case(when: str, grads: list[Tensor], max_norm: float) -> Case:
        return Case(Call(grads, max_norm), when, tolerance=ROUNDING)  # torch's adds 1e-6.

    yield case("", [tensor([3.0, -4.0]), tensor([12.0])], 2.0)
    yield case("when the norm is under the limit", [tensor([0.3, -0.4]), tensor([1.2])], 2.0)
    yield case("when only their joint norm is over the limit", [tensor([1.5]), tensor([-1.8])], 2.0)
    yield case("on matrices", [3 * randn(2, 3), 3 + randn(4), randn(3, 2, 2)], 0.7)
    yield case("when all are zero", [torch.zeros(2), torch.zeros(1)], 1.0)


def learning_rate_at() -> Iterator[Case]:
    for step, when in [
        (3, ""),
        (1, "at the first step"),
        (10, "at the end of the warm-up"),
        (25, "after the warm-up"),
        (41, "late in the decay"),
        (50, "at the last step"),
        (65, "after the last step"),
    ]:
        yield Case(Call(step, 0.5, 0.1, 10, 50), when)
    yield Case(Call(2, 0.003, 0.0002, 0, 7), "with no warm-up")


def scale_by_depth() -> Iterator[Case]:
    for n_layers, when in [(3, ""), (1, "with one block")]:
        config = GPTConfig(vocab_size=5, context_length=3, d_model=4, n_heads=2, n_layers=n_layers)
        yield Case(Call(randomised(GPT(config))), when)


def _factors(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    """What each parameter was multiplied by tells which layers were chosen, and by how much."""
    before = dict(trial.case.call.args[0].named_parameters(remove_duplicate=False))

    def changed(after: dict[str, Tensor]) -> set[str]:
        return {name for name, weight in before.items() if not torch.equal(weight, after[name])}

    own, wanted = changed(trial.actual.value), changed(trial.expected.value)
    if not own:
        yield finding(
            "weights-untouched",
            "No weight has changed. See that your code reaches the layers, by this course's names, "
            "and that it changes each parameter itself, in place.",
        )
    elif own != wanted:
        name = min(own ^ wanted)
        state = "changed, and should not have" if name in own else "should have shrunk, and has not"
        yield finding("wrong-layers-scaled", f"The wrong set of weights changes: `{name}` {state}.")
    else:
        yield finding(
            "depth-factor",
            "The right layers change, but by the wrong factor. The factor is the same for all of "
            "them, and it comes from the number of sublayers in the whole model.",
        )


def accumulate_gradients() -> Iterator[Case]:
    def pieces(*shapes: tuple[int, int]) -> list[tuple[Tensor, Tensor]]:
        return [(randint(5, shape), randint(5, shape)) for shape in shapes]

    yield Case(Call(nn.Embedding(5, 5), pieces((1, 2), (2, 3))), tolerance=ROUNDING)
    model = nn.Embedding(5, 5)
    model.weight.grad = randn(5, 5)
    old = "when the model arrives holding old gradients"
    yield Case(Call(model, pieces((2, 4), (3, 1), (1, 5))), old, tolerance=ROUNDING)


def the_gradients(loss: Any, call: Call) -> tuple:
    weight = call.args[0].weight
    return loss, torch.zeros_like(weight) if weight.grad is None else weight.grad, weight.detach()


FLOOR_BY_TEST = Edit(
    "learning_rate_at", "return floor +", "return floor if step >= total else floor +"
)

EXERCISES = [
    Exercise(
        gptref.momentum_update, momentum_update, gradients=False, results=("weight", "velocity")
    ),
    Exercise(
        gptref.adam_direction,
        adam_direction,
        gradients=False,
        results=("direction", "mean", "square"),
    ),
    Exercise(
        gptref.adamw_update, adamw_update, gradients=False, results=("weight", "mean", "square")
    ),
    Exercise(
        gptref.clip_gradients,
        clip_gradients,
        gradients=False,
        results=("the first gradient", "the second gradient", "the third gradient"),
    ),
    Exercise(gptref.learning_rate_at, learning_rate_at, gradients=False, styles=(FLOOR_BY_TEST,)),
    Exercise(
        gptref.scale_by_depth,
        scale_by_depth,
        gradients=False,
        fills_first_argument=True,
        invariants=_factors,
        agrees_by_chance=True,
    ),
]
CHALLENGE = Exercise(
    ch17.accumulate_gradients,
    accumulate_gradients,
    gradients=False,
    may_change=1,
    observe=the_gradients,
    results=("the loss", "the gradients", "the weights"),
    own_mistakes_only=True,
)

MOMENTUM, ADAM, ADAMW = "momentum_update", "adam_direction", "adamw_update"
CLIP, RATE, DEPTH = "clip_gradients", "learning_rate_at", "scale_by_depth"
PIECES = "accumulate_gradients"
VELOCITY = "velocity = beta * velocity + grad"
DIVISOR = "(corrected_square.sqrt() + eps)"
DECAYED = "weight * (1 - lr * decay) - lr * direction"
LENGTH = "math.sqrt(sum(grad.square().sum().item() for grad in grads))"
CLIPPED = "grad * factor for"
COSINE = "(1 + math.cos(math.pi * progress)) / 2"
OUT, PROJECT = "block.attention.out.weight", "block.feed_forward.project.weight"
SHRINK = " /= math.sqrt(branches)"

MISTAKES = [
    Mistake(
        "velocity-averaged",
        "Your velocity gains only part of the gradient, or `beta` is on the wrong term. Here the "
        "old velocity alone is multiplied by beta, and the gradient is added whole.",
        Edit(MOMENTUM, "+ grad", "+ (1 - beta) * grad"),
        Edit(MOMENTUM, "beta * velocity + grad", "velocity + beta * grad"),
        Edit(MOMENTUM, "beta * velocity + grad", "beta * (velocity + grad)"),
    ),
    Mistake(
        "velocity-holds-rate",
        "Your velocity has the learning rate inside it. Some books do that, but here, as in torch, "
        "`lr` comes in only when the weight moves.",
        Edit(MOMENTUM, "+ grad", "+ lr * grad", "lr * velocity", "velocity"),
        Edit(MOMENTUM, "+ grad", "- lr * grad", "- lr * velocity", "+ velocity"),
    ),
    Mistake(
        "velocity-stale",
        "Your weight moves by the old velocity, or by the gradient. Update the velocity first, "
        "and move the weight by the new one.",
        Edit(MOMENTUM, VELOCITY, f"old = velocity; {VELOCITY}", "lr * velocity", "lr * old"),
        Edit(MOMENTUM, "lr * velocity", "lr * grad"),
    ),
    Mistake(
        "beta-ignored",
        "Your beta is fixed at 0.9. Use the `beta` that you are given.",
        Edit(MOMENTUM, "beta * velocity", "0.9 * velocity"),
    ),
    Mistake(
        "step-uphill",
        "The weight moves along the gradient, which raises the loss. It must move against it.",
        Edit(MOMENTUM, "weight - lr", "weight + lr"),
        Edit(ADAMW, "- lr * direction", "+ lr * direction"),
    ),
    Mistake(
        "bias-correction-missing",
        "A running average has no bias correction. Both averages start at zero, so both are too "
        "small in the first steps. Correct each of them, with its own beta.",
        Edit(ADAM, " / (1 - beta1**step)", "", " / (1 - beta2**step)", ""),
        Edit(ADAM, " / (1 - beta1**step)", ""),
        Edit(ADAM, " / (1 - beta2**step)", ""),
    ),
    Mistake(
        "bias-correction-wrong",
        "Your bias correction has the wrong factor. After t steps, the gradients make up the "
        "share 1 - beta ** t of a running average, so divide by that share. Each average has its "
        "own beta, and t counts from 1.",
        Edit(ADAM, "**step", ""),
        Edit(ADAM, "**step", " ** (step + 1)"),
        Edit(ADAM, "beta2**step", "beta1**step"),
        Edit(
            ADAM,
            "(1 - beta1**step)",
            "(1 - beta1) ** step",
            "(1 - beta2**step)",
            "(1 - beta2) ** step",
        ),
        Edit(ADAM, "/ (1 - beta", "* (1 - beta"),
    ),
    Mistake(
        "corrected-averages-kept",
        "You return the corrected averages, so the next step would correct them again. The "
        "correction is for the direction alone.",
        Edit(ADAM, "eps), mean, square", "eps), corrected_mean, corrected_square"),
    ),
    Mistake(
        "average-weights",
        "A running average keeps the share beta of its old value, and takes the share 1 - beta "
        "from the new one. One of yours uses other shares.",
        Edit(ADAM, "(1 - beta1) * grad", "grad"),
        Edit(ADAM, "(1 - beta2) * grad", "(1 - beta1) * grad"),
        Edit(ADAM, "(1 - beta2) * grad**2", "((1 - beta2) * grad) ** 2"),
        Edit(
            ADAM,
            "beta1 * mean + (1 - beta1) * grad",
            "(1 - beta1) * mean + beta1 * grad",
            "beta2 * square + (1 - beta2) * grad",
            "(1 - beta2) * square + beta2 * grad",
        ),
    ),
    Mistake(
        "square-of-wrong-thing",
        "`square` is the running average of the gradient's square. You average something else.",
        Edit(ADAM, "grad**2", "mean**2"),
        Edit(ADAM, "grad**2", "grad.abs()"),
        Edit(ADAM, "grad**2", "grad * 2"),
    ),
    Mistake(
        "root-missing",
        "You divide by the average of the squares. Take its square root first, which gives the "
        "typical size of the gradient.",
        Edit(ADAM, ".sqrt()", ""),
    ),
    Mistake(
        "adam-eps",
        "Your eps is missing or misplaced. Add the given one after the square root of the "
        "corrected average, and divide by that sum.",
        Edit(ADAM, DIVISOR, "(corrected_square + eps).sqrt()"),
        Edit(ADAM, DIVISOR, "corrected_square.sqrt() + eps"),
        Edit(ADAM, DIVISOR, "corrected_square.sqrt()"),
        Edit(ADAM, DIVISOR, "(square.sqrt() + eps) * (1 - beta2**step) ** 0.5"),
        Edit(ADAM, "+ eps)", "+ 1e-8)", spreads=False),
    ),
    Mistake(
        "direction-sign",
        "Your direction has the wrong sign. It should have the sign of the average gradient, "
        "because the update subtracts it from the weight.",
        Edit(ADAM, "return corrected_mean", "return -corrected_mean", spreads=False),
    ),
    Mistake(
        "decay-is-l2",
        "You add the decay to the gradient, so Adam's averages see it. That is Adam with an L2 "
        "penalty. AdamW shrinks the weight directly.",
        Edit(
            ADAMW, "direction(grad,", "direction(grad + decay * weight,", " * (1 - lr * decay)", ""
        ),
        Edit(ADAMW, "direction(grad,", "direction(grad + decay * weight,"),
    ),
    Mistake(
        "decay-amount",
        "The weight does not lose the share lr * decay of itself. Look at what your decay is "
        "multiplied by, and at its sign.",
        Edit(ADAMW, "lr * decay) -", "decay) -"),
        Edit(ADAMW, "(1 - lr * decay)", "(1 + lr * decay)"),
        Edit(ADAMW, "weight * (1 - lr * decay)", "weight - lr * decay"),
        Edit(ADAMW, " * (1 - lr * decay)", ""),
    ),
    Mistake(
        "decay-after-step",
        "You shrink the weight after Adam's step. The decay applies to the weight as it arrived.",
        Edit(ADAMW, DECAYED, "(weight - lr * direction) * (1 - lr * decay)"),
    ),
    Mistake(
        "settings-not-passed",
        "`betas` or `eps` does not reach `adam_direction`, which then uses its default.",
        Edit(ADAMW, "step, betas, eps)", "step)"),
        Edit(ADAMW, "step, betas, eps)", "step, betas)"),
    ),
    Mistake(
        "averages-not-returned",
        "You return the averages as they arrived, so Adam would never remember anything.",
        Edit(ADAMW, "direction, mean, square =", "direction, _, _ ="),
        Edit(ADAM, "= betas", "= betas; old = mean, square", "eps), mean, square", "eps), *old"),
    ),
    Mistake(
        "clipped-separately",
        "You clip each tensor, or each number, by itself. That changes the direction of the step. "
        "Find one factor for them all.",
        Edit(CLIP, CLIPPED, "grad.clamp(-max_norm, max_norm) for"),
        Edit(CLIP, CLIPPED, "grad * max_norm / max(grad.norm(), max_norm) for"),
    ),
    Mistake(
        "short-gradients-stretched",
        "You rescale gradients whose norm is already within the limit. Clipping never makes a "
        "gradient larger, so leave those as they are.",
        Edit(CLIP, "max(length, max_norm)", "(length + 1e-6)"),
        Edit(CLIP, "max(length, max_norm)", "length"),
        Edit(CLIP, "max(length, max_norm)", "torch.tensor(length)"),
    ),
    Mistake(
        "joint-length",
        "Your gradient norm is wrong. Add up the squares of all the numbers in all the tensors, "
        "and take one square root at the end. The tensors' own norms do not simply add.",
        Edit(CLIP, LENGTH, "sum(grad.norm().item() for grad in grads)"),
        Edit(CLIP, LENGTH, "max(grad.norm().item() for grad in grads)"),
        Edit(CLIP, "math.sqrt(", "("),
        Edit(CLIP, ".square().sum()", ".square().mean()"),
        Edit(CLIP, ".square().sum()", ".norm()"),
    ),
    Mistake(
        "nothing-clipped",
        "Gradients whose norm is over the limit come back unchanged.",
        Edit(CLIP, CLIPPED, "grad for"),
    ),
    Mistake(
        "clipped-to-one",
        "You scale the gradients to a norm of 1, whatever `max_norm` is.",
        Edit(CLIP, "max_norm / max(length, max_norm)", "1 / length if length > max_norm else 1"),
    ),
    Mistake(
        "warmup-line",
        "Your warm-up is not the straight line from 0 at step 0 to `peak` at step `warmup`.",
        Edit(RATE, "peak * step / warmup", "peak * (step + 1) / warmup"),
        Edit(RATE, "peak * step / warmup", "peak * (step + 1) / (warmup + 1)"),
        Edit(RATE, "peak * step / warmup", "peak * (step - 1) / warmup"),
        Edit(RATE, "peak * step / warmup", "floor + (peak - floor) * step / warmup"),
        Edit(RATE, "peak * step / warmup", "step / warmup"),
    ),
    Mistake(
        "decay-progress",
        "Your cosine starts or ends at the wrong step. Its progress must be 0 at step `warmup`, "
        "and 1 at step `total`.",
        Edit(RATE, "(total - warmup)", "total"),
        Edit(RATE, "(step - warmup) / (total - warmup)", "step / total"),
        Edit(RATE, "(step - warmup) /", "step /"),
    ),
    Mistake(
        "rate-rises-again",
        "After step `total` your cosine goes on, and the rate rises again. It should stay at "
        "`floor`, so do not let the progress go above 1.",
        Edit(
            RATE, "min((step - warmup) / (total - warmup), 1)", "(step - warmup) / (total - warmup)"
        ),
    ),
    Mistake(
        "cosine-range",
        "Your decay does not run from `peak` down to `floor` along half a cosine. From 0 to pi, "
        "a cosine falls from 1 to -1. Turn that into a share that falls from 1 to 0, and add that "
        "share of the gap between the two rates to `floor`.",
        Edit(RATE, "(peak - floor) * (1", "peak * (1"),
        Edit(RATE, "floor + (peak - floor) * (1", "peak * (1"),
        Edit(RATE, f"floor + (peak - floor) * {COSINE}", f"max(floor, peak * {COSINE})"),
        Edit(RATE, COSINE, "math.cos(math.pi * progress)"),
        Edit(RATE, COSINE, "math.cos(math.pi * progress / 2)"),
        Edit(RATE, COSINE, "(1 - progress)"),
        Edit(RATE, "progress)) / 2", "progress))"),
        Edit(RATE, "math.pi * progress", "progress"),
        Edit(RATE, "(1 + math.cos", "(1 - math.cos"),
    ),
    Mistake(
        "branches-miscounted",
        "You count one sublayer for each block. A block has two, attention and feed-forward, and "
        "each adds to the residual stream.",
        Edit(DEPTH, "2 * len", "len"),
    ),
    Mistake(
        "variance-for-spread",
        "You divide the weights by the number of sublayers, which shrinks them too much. "
        "Multiplying a weight by c multiplies the variance of the layer's output by c squared.",
        Edit(DEPTH, "math.sqrt(branches)", "branches"),
    ),
    Mistake(
        "wrong-layers-scaled",
        "You shrink the wrong set of layers. Only the last linear layer of each of a block's two "
        "sublayers writes to the residual stream.",
        Edit(DEPTH, f"{OUT}{SHRINK}", "pass"),
        Edit(DEPTH, f"{PROJECT}{SHRINK}", "pass"),
        Edit(DEPTH, "attention.out", "attention.value"),
        Edit(DEPTH, "feed_forward.project", "feed_forward.expand"),
        Edit(
            DEPTH,
            f"{OUT}{SHRINK}",
            "pass",
            f"{PROJECT}{SHRINK}",
            "[p.div_(branches**0.5) for p in block.parameters() if p.dim() == 2]",
        ),
    ),
    Mistake(
        "biases-scaled",
        "You shrink those layers' biases too. Change their weights alone.",
        Edit(
            DEPTH,
            f"{OUT}{SHRINK}",
            f"{OUT}{SHRINK}; block.attention.out.bias{SHRINK}",
            f"{PROJECT}{SHRINK}",
            f"{PROJECT}{SHRINK}; block.feed_forward.project.bias{SHRINK}",
        ),
    ),
    Mistake(
        "mean-of-means",
        "Your pieces are not weighted by their share of all the targets. A piece has B × T "
        "targets, and every target must count equally, whichever piece it is in.",
        Edit(PIECES, "targets.numel() / count", "1 / len(pieces)"),
        Edit(PIECES, " * targets.numel() / count", ""),
        Edit(PIECES, "targets.numel()", "len(targets)"),
    ),
    Mistake(
        "gradients-not-cleared",
        "The gradients are cleared at the wrong time, or never. Clear them once, before the first "
        "piece.",
        Edit(PIECES, "model.zero_grad()", "pass"),
        Edit(PIECES, "share.backward()", "model.zero_grad(); share.backward()"),
    ),
]

MEANINGS = [
    Meaning(
        "ZeroDivisionError",
        "divides-by-zero",
        "You divide by something that can be 0, such as a norm, or a number of steps. Deal with "
        "that case before you divide.",
    ),
]
