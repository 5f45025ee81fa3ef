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
    yield case(
        "when only the norm of all the tensors together is over the limit",
        [tensor([1.5]), tensor([-1.8])],
        2.0,
    )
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
            "No weight of the model has changed. An expression such as `w / 2` makes a new "
            "tensor, and leaves the parameter as it was. Check that you change each parameter in "
            "place, and that your code really reaches the layers.",
        )
    elif own != wanted:
        name = min(own ^ wanted)
        state = (
            "has changed, but it must stay as it was"
            if name in own
            else "should have been shrunk, but it has not changed"
        )
        yield finding(
            "wrong-layers-scaled",
            f"The parameter `{name}` {state}. Only the last linear layer of each sublayer adds "
            "its output to the residual stream. Shrink the weights of those layers, in every "
            "block, and nothing else.",
        )
    else:
        yield finding(
            "depth-factor",
            "You change the right weights, but by the wrong factor. The factor is the same in "
            "every block, and it depends on the number of sublayers in the whole model. Check how "
            "you count those, and what multiplying a weight does to the variance of its layer's "
            "output.",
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
        "Your new velocity gains only a part of the gradient. In this form of momentum, which is "
        "torch's, `beta` multiplies only the old velocity, and the gradient is added whole. Check "
        "what multiplies the gradient, and look at any brackets around it.",
        Edit(MOMENTUM, "+ grad", "+ (1 - beta) * grad"),
        Edit(MOMENTUM, "beta * velocity + grad", "velocity + beta * grad"),
        Edit(MOMENTUM, "beta * velocity + grad", "beta * (velocity + grad)"),
    ),
    Mistake(
        "velocity-holds-rate",
        "The gradient is multiplied by the learning rate before it goes into your velocity. Some "
        "books do that, but in this course, as in torch, the velocity adds up the plain "
        "gradients. The learning rate comes in only when the weight moves.",
        Edit(MOMENTUM, "+ grad", "+ lr * grad", "lr * velocity", "velocity"),
        Edit(MOMENTUM, "+ grad", "- lr * grad", "- lr * velocity", "+ velocity"),
    ),
    Mistake(
        "velocity-stale",
        "Your weight moves by the old velocity, so this step's gradient has no effect on it yet. "
        "The docstring says that the weight moves by the new velocity. Check the order of your "
        "two updates, and which velocity you use.",
        Edit(MOMENTUM, VELOCITY, f"old = velocity; {VELOCITY}", "lr * velocity", "lr * old"),
    ),
    Mistake(
        "velocity-stale",
        "Your weight moves by the gradient alone, as in plain SGD, so the velocity has no effect "
        "on it. With momentum, it is the new velocity that moves the weight.",
        Edit(MOMENTUM, "lr * velocity", "lr * grad"),
    ),
    Mistake(
        "beta-ignored",
        "Your code always uses 0.9 for beta, whatever is passed in. Use the argument `beta`.",
        Edit(MOMENTUM, "beta * velocity", "0.9 * velocity"),
    ),
    Mistake(
        "step-uphill",
        "Your weight takes its step with the wrong sign. A gradient points uphill, so the weight "
        "must move against it. Check the sign of your step.",
        Edit(MOMENTUM, "weight - lr", "weight + lr"),
        Edit(ADAMW, "- lr * direction", "+ lr * direction"),
    ),
    Mistake(
        "bias-correction-missing",
        "Your direction uses the two running averages without their bias correction. Both start "
        "at 0, so they are too small in the first steps. Correct each of them, using `step`, "
        "before you divide one by the other.",
        Edit(ADAM, " / (1 - beta1**step)", "", " / (1 - beta2**step)", ""),
    ),
    Mistake(
        "bias-correction-missing",
        "Your direction uses `mean` without its bias correction. Like `square`, it starts at 0, "
        "so it is too small in the first steps. Check that you correct it, and that the direction "
        "uses the corrected value.",
        Edit(ADAM, " / (1 - beta1**step)", ""),
    ),
    Mistake(
        "bias-correction-missing",
        "Your direction uses `square` without its bias correction. Like `mean`, it starts at 0, "
        "so it is too small in the first steps. Check that you correct it, and that the direction "
        "uses the corrected value.",
        Edit(ADAM, " / (1 - beta2**step)", ""),
    ),
    Mistake(
        "bias-correction-wrong",
        "Your bias correction is the same at every step. The starting zero's share of a running "
        "average shrinks with each step, so the correction must depend on `step`.",
        Edit(ADAM, "**step", ""),
    ),
    Mistake(
        "bias-correction-wrong",
        "Your bias correction is the one for the next step. The argument `step` already counts "
        "from 1, so use it as it is.",
        Edit(ADAM, "**step", " ** (step + 1)"),
    ),
    Mistake(
        "bias-correction-wrong",
        "You correct both running averages with the first beta. Each average forgets its starting "
        "zero at the rate of its own beta, so each must be corrected with its own.",
        Edit(ADAM, "beta2**step", "beta1**step"),
    ),
    Mistake(
        "bias-correction-wrong",
        "In your bias correction, the whole of 1 - beta is raised to the power `step`. It is the "
        "starting zero's share that shrinks by the factor beta at every step, so the power belongs "
        "to beta alone. If you wrote that as one expression, check its brackets.",
        Edit(
            ADAM,
            "(1 - beta1**step)",
            "(1 - beta1) ** step",
            "(1 - beta2**step)",
            "(1 - beta2) ** step",
        ),
    ),
    Mistake(
        "bias-correction-wrong",
        "Your bias correction makes the running averages smaller. They are too small already, "
        "because they start at 0, so the correction must make them larger. Check whether you "
        "multiply or divide.",
        Edit(ADAM, "/ (1 - beta", "* (1 - beta"),
    ),
    Mistake(
        "corrected-averages-kept",
        "You return the averages with their bias correction. The next step would then correct "
        "them a second time. Use the corrected values only for the direction, and return the "
        "uncorrected ones.",
        Edit(ADAM, "eps), mean, square", "eps), corrected_mean, corrected_square"),
    ),
    Mistake(
        "average-weights",
        "Your `mean` adds the whole gradient, as momentum's velocity does, so it is not an "
        "average. A running average takes only a share of the new value, and the old and the new "
        "shares add up to 1.",
        Edit(ADAM, "(1 - beta1) * grad", "grad"),
    ),
    Mistake(
        "average-weights",
        "Your `square` takes the wrong share of the squared gradient. In a running average, the "
        "old and the new shares add up to 1, and both come from that average's own beta. Check "
        "which beta you use, and that only the gradient is squared.",
        Edit(ADAM, "(1 - beta2) * grad", "(1 - beta1) * grad"),
        Edit(ADAM, "(1 - beta2) * grad**2", "((1 - beta2) * grad) ** 2"),
    ),
    Mistake(
        "average-weights",
        "The two shares of your running averages are the wrong way round, so they forget nearly "
        "everything at each step. Beta is the share of the old value that an average keeps.",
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
        "Your `square` is not a running average of the gradient's square, because it takes in "
        "some other value. Check what you square, and how: in Python, `**` is a power, and `*` is "
        "a product.",
        Edit(ADAM, "grad**2", "mean**2"),
        Edit(ADAM, "grad**2", "grad.abs()"),
        Edit(ADAM, "grad**2", "grad * 2"),
    ),
    Mistake(
        "root-missing",
        "You divide by the average of the squared gradients, without taking its square root. Adam "
        "divides by the gradient's typical size, which is a root mean square. Without the root, "
        "the size of the gradient does not cancel out.",
        Edit(ADAM, ".sqrt()", ""),
    ),
    Mistake(
        "adam-eps",
        "You add `eps` before taking the square root, as layer norm does. Adam adds it to the "
        "divisor after the square root is taken.",
        Edit(ADAM, DIVISOR, "(corrected_square + eps).sqrt()"),
    ),
    Mistake(
        "adam-eps",
        "You add `eps` to the result of the division, so it cannot prevent a division by 0. It "
        "must be part of the divisor. Python divides before it adds, so brackets may be missing.",
        Edit(ADAM, DIVISOR, "corrected_square.sqrt() + eps"),
    ),
    Mistake(
        "adam-eps",
        "`eps` has no effect on your divisor. It is there for a weight whose gradients have all "
        "been 0, where dividing 0 by 0 would give `nan`. The docstring says where `eps` goes.",
        Edit(ADAM, DIVISOR, "corrected_square.sqrt()"),
    ),
    Mistake(
        "adam-eps",
        "The bias correction of `square` is in the wrong place in your divisor, and it changes "
        "`eps` too. Correct the average first. Then take the square root, and add `eps` last.",
        Edit(ADAM, DIVISOR, "(square.sqrt() + eps) * (1 - beta2**step) ** 0.5"),
    ),
    Mistake(
        "adam-eps",
        "Your code always uses 1e-8 for eps, whatever is passed in. Use the argument `eps`.",
        Edit(ADAM, "+ eps)", "+ 1e-8)", spreads=False),
    ),
    Mistake(
        "direction-sign",
        "Your direction has the wrong sign. It must have the same sign as the average gradient, "
        "because it is the caller that moves the weight against it.",
        Edit(ADAM, "return corrected_mean", "return -corrected_mean", spreads=False),
    ),
    Mistake(
        "decay-is-l2",
        "You add the weight decay to the gradient, so it enters Adam's running averages. That is "
        "an L2 penalty, which Adam's division makes stronger for some weights than for others. "
        "AdamW passes the gradient on unchanged, and shrinks the weight directly.",
        Edit(
            ADAMW, "direction(grad,", "direction(grad + decay * weight,", " * (1 - lr * decay)", ""
        ),
        Edit(ADAMW, "direction(grad,", "direction(grad + decay * weight,"),
    ),
    Mistake(
        "decay-amount",
        "Your weight decay does not depend on the learning rate. The docstring says that the "
        "share which a weight loses depends on both `decay` and `lr`.",
        Edit(ADAMW, "lr * decay) -", "decay) -"),
    ),
    Mistake(
        "decay-amount",
        "Your weight decay makes the weight grow. It must shrink the weight towards 0, so check "
        "its sign.",
        Edit(ADAMW, "(1 - lr * decay)", "(1 + lr * decay)"),
    ),
    Mistake(
        "decay-amount",
        "Your weight decay subtracts the same amount from every weight, whatever its size or "
        "sign. Each weight must lose a share of itself, so that it always shrinks towards 0.",
        Edit(ADAMW, "weight * (1 - lr * decay)", "weight - lr * decay"),
    ),
    Mistake(
        "decay-amount",
        "`decay` has no effect on your result, as in plain Adam. Check that you shrink the "
        "weight, and that the shrunken weight is the one that you move and return.",
        Edit(ADAMW, " * (1 - lr * decay)", ""),
    ),
    Mistake(
        "decay-after-step",
        "You shrink the weight after it has moved, so the decay shrinks Adam's step too. In "
        "AdamW, the decay applies to the weight as it arrived, and the move comes afterwards.",
        Edit(ADAMW, DECAYED, "(weight - lr * direction) * (1 - lr * decay)"),
    ),
    Mistake(
        "settings-not-passed",
        "Your result uses the default `betas` or `eps`, and not the values that were passed in. "
        "If you call `adam_direction`, it falls back on its own defaults unless you pass both of "
        "them on to it.",
        Edit(ADAMW, "step, betas, eps)", "step)"),
        Edit(ADAMW, "step, betas, eps)", "step, betas)"),
    ),
    Mistake(
        "averages-not-returned",
        "You return `mean` and `square` just as they arrived, so Adam would never remember any "
        "gradient. Return the new averages, which include this step's gradient.",
        Edit(ADAMW, "direction, mean, square =", "direction, _, _ ="),
        Edit(ADAM, "= betas", "= betas; old = mean, square", "eps), mean, square", "eps), *old"),
    ),
    Mistake(
        "clipped-separately",
        "You clip each number by itself, which changes the direction of the gradient. Clipping by "
        "the norm only makes the gradient shorter. Find one norm for all the tensors together, "
        "and multiply every number by the same factor.",
        Edit(CLIP, CLIPPED, "grad.clamp(-max_norm, max_norm) for"),
    ),
    Mistake(
        "clipped-separately",
        "You clip each tensor by its own norm. That changes the balance between the tensors, and "
        "together they can still be over the limit. Find one norm for all the tensors together, "
        "and multiply them all by the same factor.",
        Edit(CLIP, CLIPPED, "grad * max_norm / max(grad.norm(), max_norm) for"),
    ),
    Mistake(
        "short-gradients-stretched",
        "You rescale the gradients even when their norm is within the limit, which makes small "
        "gradients larger. Clipping only ever scales gradients down. Compare the norm with "
        "`max_norm` before you choose the factor.",
        Edit(CLIP, "max(length, max_norm)", "(length + 1e-6)"),
        Edit(CLIP, "max(length, max_norm)", "length"),
        Edit(CLIP, "max(length, max_norm)", "torch.tensor(length)"),
    ),
    Mistake(
        "joint-length",
        "You scale the gradients by the wrong factor, as happens when the gradient norm is wrong. "
        "That norm is the length of one long vector that holds the numbers of all the tensors. "
        "Try your code on the tensors (3, 4) and (12), whose norms are 5 and 12: together their "
        "norm must be 13.",
        Edit(CLIP, LENGTH, "sum(grad.norm().item() for grad in grads)"),
        Edit(CLIP, LENGTH, "max(grad.norm().item() for grad in grads)"),
        Edit(CLIP, "math.sqrt(", "("),
        Edit(CLIP, ".square().sum()", ".square().mean()"),
        Edit(CLIP, ".square().sum()", ".norm()"),
    ),
    Mistake(
        "nothing-clipped",
        "You return the gradients unchanged, even when their norm is above `max_norm`. Check that "
        "you compare the norm with the limit, and that you return the scaled tensors. If you use a "
        "loop, assigning to its variable does not change the list that you loop over.",
        Edit(CLIP, CLIPPED, "grad for"),
    ),
    Mistake(
        "clipped-to-one",
        "The factor by which you scale large gradients does not depend on `max_norm`. After "
        "clipping, their norm must equal `max_norm`, and not 1.",
        Edit(CLIP, "max_norm / max(length, max_norm)", "1 / length if length > max_norm else 1"),
    ),
    Mistake(
        "warmup-line",
        "Your warm-up is off by one step. The rate must lie on the straight line from 0 at step 0 "
        "to `peak` at step `warmup`. `step` already counts from 1, so it needs no adjusting.",
        Edit(RATE, "peak * step / warmup", "peak * (step + 1) / warmup"),
        Edit(RATE, "peak * step / warmup", "peak * (step + 1) / (warmup + 1)"),
        Edit(RATE, "peak * step / warmup", "peak * (step - 1) / warmup"),
    ),
    Mistake(
        "warmup-line",
        "Your warm-up starts from `floor`. It must start from 0 at step 0, because `floor` is "
        "only the rate at which the later fall ends.",
        Edit(RATE, "peak * step / warmup", "floor + (peak - floor) * step / warmup"),
    ),
    Mistake(
        "warmup-line",
        "Your warm-up rises towards 1, whatever `peak` is. It must reach `peak` at step `warmup`.",
        Edit(RATE, "peak * step / warmup", "step / warmup"),
    ),
    Mistake(
        "decay-progress",
        "Your cosine decay starts or ends at the wrong step. The progress must be 0 at step "
        "`warmup`, and 1 at step `total`. Put those two steps into your formula for the progress, "
        "and see what comes out.",
        Edit(RATE, "(total - warmup)", "total"),
        Edit(RATE, "(step - warmup) / (total - warmup)", "step / total"),
        Edit(RATE, "(step - warmup) /", "step /"),
    ),
    Mistake(
        "rate-rises-again",
        "After step `total`, your cosine carries on, so the learning rate rises again. It must "
        "stay at `floor` from that step on. Look at what happens to your progress once `step` is "
        "above `total`.",
        Edit(
            RATE, "min((step - warmup) / (total - warmup), 1)", "(step - warmup) / (total - warmup)"
        ),
    ),
    Mistake(
        "cosine-range",
        "After the warm-up, your rate does not follow the cosine from `peak` down to `floor`. "
        "Work out what your formula gives when the progress is 0, a half and 1. It should give "
        "`peak`, the rate midway between the two, and `floor`. Remember that a cosine falls from "
        "1 to -1 as its angle goes from 0 to pi.",
        Edit(RATE, "(peak - floor) * (1", "peak * (1"),
        Edit(RATE, "floor + (peak - floor) * (1", "peak * (1"),
        Edit(RATE, f"floor + (peak - floor) * {COSINE}", f"max(floor, peak * {COSINE})"),
        Edit(RATE, COSINE, "math.cos(math.pi * progress)"),
        Edit(RATE, "progress)) / 2", "progress))"),
        Edit(RATE, "math.pi * progress", "progress"),
        Edit(RATE, "(1 + math.cos", "(1 - math.cos"),
    ),
    Mistake(
        "cosine-range",
        "Your rate follows only a quarter of a turn of the cosine. The docstring asks for half a "
        "turn, which levels off at both ends. Halfway through the fall, the rate must be midway "
        "between `peak` and `floor`.",
        Edit(RATE, COSINE, "math.cos(math.pi * progress / 2)"),
    ),
    Mistake(
        "cosine-range",
        "After the warm-up, your rate falls in a straight line. The docstring asks for half a "
        "turn of a cosine, which falls slowly at first, then faster, and then slowly again.",
        Edit(RATE, COSINE, "(1 - progress)"),
    ),
    Mistake(
        "branches-miscounted",
        "Your factor counts only one sublayer for each block. A block has two sublayers, "
        "attention and feed-forward, and each of them adds to the residual stream.",
        Edit(DEPTH, "2 * len", "len"),
    ),
    Mistake(
        "variance-for-spread",
        "You divide the weights by a plain count of layers. It is the variance of each output "
        "that must be divided by the number of sublayers. Multiplying a weight by c multiplies "
        "the variance of its layer's output by c squared.",
        Edit(DEPTH, "math.sqrt(branches)", "branches"),
    ),
    Mistake(
        "wrong-layers-scaled",
        "You shrink a weight in only one of each block's two sublayers. Attention and the "
        "feed-forward layer both add to the residual stream, so the last linear layer of each "
        "must be shrunk.",
        Edit(DEPTH, f"{OUT}{SHRINK}", "pass"),
        Edit(DEPTH, f"{PROJECT}{SHRINK}", "pass"),
    ),
    Mistake(
        "wrong-layers-scaled",
        "You shrink the weight of a layer whose output is not added to the residual stream. Only "
        "the last linear layer of each sublayer writes to the stream. Check which layer comes "
        "last in attention, and which in the feed-forward layer.",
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
        "You shrink biases as well as weights. The docstring says to change only the weights. "
        "Note that a layer's `parameters()` include its bias.",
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
        "The pieces do not count in proportion to their numbers of targets. Each piece's loss is "
        "a mean over its own B × T targets, and the pieces differ in both B and T. Weight each "
        "loss so that every target counts equally, whichever piece it is in.",
        Edit(PIECES, "targets.numel() / count", "1 / len(pieces)"),
        Edit(PIECES, " * targets.numel() / count", ""),
        Edit(PIECES, "targets.numel()", "len(targets)"),
    ),
    Mistake(
        "gradients-not-cleared",
        "Your result includes the gradients that the model held when it arrived. `backward` adds "
        "to whatever is already in `.grad`, so the old gradients must be cleared before the first "
        "piece.",
        Edit(PIECES, "model.zero_grad()", "pass"),
    ),
    Mistake(
        "gradients-not-cleared",
        "Only the last piece's gradient is left in `.grad`. The pieces' gradients must add up, so "
        "clear the gradients just once, before the first piece, and call `backward` for every "
        "piece.",
        Edit(PIECES, "share.backward()", "model.zero_grad(); share.backward()"),
    ),
]

MEANINGS = [
    Meaning(
        "ZeroDivisionError",
        "divides-by-zero",
        "Your code divides by a number that is 0 in this call, which Python does not allow. Find "
        "out which divisor that is, and deal with that case before you divide.",
    ),
]

AVERAGES = "Stage 1: two running averages"
CORRECTION = "Stage 2: bias correction"
DIVIDE = "Stage 3: divide"
WHICH_WEIGHTS = "Which weights to shrink"

PASSAGES: dict[str, str] = {
    "momentum_update": "Momentum",
    "adam_direction": "Two steps of Adam, by hand",
    "adamw_update": "Weight decay, and the W in AdamW",
    "clip_gradients": "Gradient clipping",
    "learning_rate_at": "The learning rate schedule",
    "scale_by_depth": "Initialization that allows for depth",
    "accumulate_gradients": "Challenge: `accumulate_gradients` (optional, 20 minutes)",
    "step-uphill": "SGD, and where it gets stuck",
    "average-weights": AVERAGES,
    "square-of-wrong-thing": AVERAGES,
    "bias-correction-missing": CORRECTION,
    "bias-correction-wrong": CORRECTION,
    "root-missing": DIVIDE,
    "adam-eps": DIVIDE,
    "direction-sign": DIVIDE,
    "decay-is-l2": "Why the decay is kept out of the gradient",
    "wrong-layers-scaled": WHICH_WEIGHTS,
    "biases-scaled": WHICH_WEIGHTS,
    "weights-untouched": WHICH_WEIGHTS,
    "gradients-not-cleared": "10: The optimizer",
}
