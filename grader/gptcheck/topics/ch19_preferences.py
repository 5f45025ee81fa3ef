"""Chapter 19: preferences."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn, rand, randint, randn, tensor

import gptref
from gptcheck.judging.cases import Call, Case, Trial
from gptcheck.judging.comparing import WrongForm
from gptcheck.judging.describing import kind_of
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import Finding, finding
from gptcheck.mistakes import Edit, Meaning, Mistake
from gptcheck.topics.ch18_finetuning import replies
from gptref import IGNORE
from gptref.challenges import ch19

LOGITS = tensor([[[1.0, 0.0, 3.0], [2.0, 4.0, 0.5], [0.0, 1.7, 1.1]]])
TARGETS = tensor([[IGNORE, 2, 1]])
EXTREME, EXTREME_TARGETS = tensor([[[1.0, 2.0], [1000.0, -1000.0]]]), tensor([[IGNORE, 1]])
VOCABULARY = 7
LOOSE_REFERENCE = (
    "A gradient reaches the `reference`. It is the fixed point of comparison, so run it under "
    "`torch.no_grad()`."
)


def _extreme(call: Call, when: str) -> Case:
    return Case(call, when, gradients=False, tolerance=1e-3)


def reply_log_probs() -> Iterator[Case]:
    yield Case(Call(LOGITS, TARGETS))
    yield Case(Call(2 * randn(3, 5, 7), replies(3, 5, 7)), "when replies differ in length")
    yield Case(Call(2 * randn(2, 4, 130), replies(2, 4, 130)), "with over 100 tokens")
    yield _extreme(Call(EXTREME, EXTREME_TARGETS), "on large logits")
    yield _extreme(Call(randn(2, 90, 7), replies(2, 90, 7)), "on long replies")


def preference_loss() -> Iterator[Case]:
    yield Case(Call(tensor([2.0, -1.0, 0.5]), tensor([0.5, 1.5, 0.25])))
    yield Case(Call(2 * randn(5), 2 * randn(5)), "on more pairs", tolerance=1e-4)
    yield Case(
        Call(tensor([1.0, 2.0]), tensor([1.0, 2.0])), "when the rewards are equal", gradients=False
    )
    yield _extreme(Call(tensor([-500.0, 1.0]), tensor([500.0, 0.0])), "when it is very wrong")
    yield _extreme(Call(tensor([500.0, 1.0]), tensor([-500.0, 0.0])), "when it is very right")


def frozen_copy() -> Iterator[Case]:
    def model() -> nn.Module:
        return nn.Sequential(nn.Linear(2, 3), nn.Dropout(), nn.Linear(3, 2))

    yield Case(Call(model()))
    partly_frozen = model().eval()
    partly_frozen.get_submodule("0").requires_grad_(False)
    yield Case(Call(partly_frozen), "on a model in eval mode that is partly frozen")


def the_two_models(copy: Any, call: Call) -> tuple:
    if not isinstance(copy, nn.Module):
        raise WrongForm(f"You return {kind_of(copy)}; expected a model.")

    def modes(model: nn.Module) -> str:
        return " and ".join(sorted({"train" if m.training else "eval" for m in model.modules()}))

    def trainable(model: nn.Module) -> int:
        return sum(p.requires_grad for p in model.parameters())

    model = call.args[0]
    places = {p.data_ptr() for p in model.parameters()}
    shared = sum(p.data_ptr() in places for p in copy.parameters())
    weights = torch.cat([torch.zeros(0), *(p.detach().flatten() for p in copy.parameters())])
    return shared, modes(copy), trainable(copy), modes(model), trainable(model), weights


def _freezing(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    (shared, mode, trainable, *original, _), wanted = trial.actual.value, trial.expected.value
    if shared:
        yield finding("reference-is-policy", "Your copy shares parameters with the original.")
    elif original != list(wanted[3:5]):
        yield finding("original-changed", "You freeze the original, or change its mode.")
    elif trainable:
        yield finding("reference-not-frozen", "Some of the copy's parameters can still be trained.")
    elif mode != "eval":
        text = "Not every layer of the copy is in eval mode. `eval()` reaches them all."
        yield finding("reference-in-training", text)


def dpo_loss() -> Iterator[Case]:
    def case(when: str, rows: int, lengths: tuple[int, int], beta: float) -> Case:
        policy, reference = (nn.Embedding(VOCABULARY, VOCABULARY) for _ in range(2))
        batches = [(randint(VOCABULARY, (rows, t)), replies(rows, t, VOCABULARY)) for t in lengths]
        return Case(Call(policy, reference, *batches, beta), when, tolerance=1e-4)

    yield case("", 2, (4, 4), 0.3)
    yield case("when the two batches differ in length", 3, (5, 7), 0.1)
    yield case("with one pair", 1, (4, 3), 0.2)


def the_training(loss: Any, call: Call) -> tuple:
    """The loss, and what one `backward` on it would do to the two models."""
    policy, reference = call.args[:2]
    if isinstance(loss, Tensor) and loss.requires_grad:
        try:
            loss.sum().backward()
        except RuntimeError as error:
            raise WrongForm(f"`backward` fails on your loss: {error}") from None
    gradient = policy.weight.grad
    return (
        loss.detach() if isinstance(loss, Tensor) else loss,
        "no" if reference.weight.grad is None else "yes",
        torch.zeros(VOCABULARY, VOCABULARY) if gradient is None else gradient,
    )


def _gradients(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    if trial.difference and trial.difference.key == 1:
        yield finding("reference-not-frozen", LOOSE_REFERENCE)
    elif trial.difference and trial.difference.key == 2:
        yield finding(
            "gradient-cut",
            "The loss is right, but part of the policy's gradient is lost. Both of its runs must "
            "be outside `torch.no_grad()`, and not be detached.",
        )


def kl_drift() -> Iterator[Case]:
    other = tensor([[[0.0, 2.0, 1.0], [0.5, 1.0, 3.0], [2.0, 0.0, 0.5]]])
    yield Case(Call(LOGITS, other, TARGETS))
    call = Call(2 * randn(3, 5, 7), 2 * randn(3, 5, 7), replies(3, 5, 7))
    yield Case(call, "when replies differ in length", tolerance=1e-4)
    yield _extreme(Call(EXTREME, -EXTREME, EXTREME_TARGETS), "on large logits")


def best_policy() -> Iterator[Case]:
    yield Case(Call(tensor([0.7, 0.2, 0.1]), tensor([0.0, 1.0, 2.0]), 0.8))
    yield Case(Call((0.1 + rand(2, 5)).softmax(-1), randn(2, 5), 2.5), "with several prompts")
    yield Case(
        Call(tensor([0.5, 0.5, 0.0]), tensor([0.0, 0.1, 9.0]), 0.2), "when a reply is impossible"
    )
    impossible = Call(tensor([0.5, 0.5, 0.0]), tensor([0.0, 1.0, 1000.0]), 1.0)
    yield _extreme(impossible, "when an impossible reply has a huge reward")
    yield _extreme(Call(tensor([0.6, 0.4]), tensor([10.0, 9.99]), 0.01), "when beta is small")


EXERCISES = [
    Exercise(gptref.reply_log_probs, reply_log_probs),
    Exercise(gptref.preference_loss, preference_loss),
    Exercise(
        gptref.frozen_copy,
        frozen_copy,
        gradients=False,
        observe=the_two_models,
        invariants=_freezing,
        results=(
            "the number of parameters that the two share",
            "the copy's mode",
            "the number of the copy's parameters that can be trained",
            "the original's mode afterwards",
            "the number of the original's parameters that can be trained",
            "the copy's weights",
        ),
    ),
    Exercise(
        gptref.dpo_loss,
        dpo_loss,
        gradients=False,
        observe=the_training,
        invariants=_gradients,
        results=("the loss", "whether a gradient reaches the reference", "the policy's gradient"),
    ),
    Exercise(gptref.kl_drift, kl_drift, gradients=False),
]
CHALLENGE = Exercise(ch19.best_policy, best_policy, gradients=False)

REPLY, PAIRS, COPY, DPO = "reply_log_probs", "preference_loss", "frozen_copy", "dpo_loss"
DRIFT, BEST = "kl_drift", "best_policy"
SUMMED = "log_probs.masked_fill(~counts, 0).sum(dim=-1)"
NOW = "now = reply_log_probs(policy(inputs), targets)"
EACH_PLACE = "(log_p.exp() * (log_p - log_q)).sum(dim=-1)"
OPTIMUM = "(reference_probs.log() + rewards / beta).softmax(dim=-1)"

MISTAKES = [
    Mistake(
        "reply-mean-not-sum",
        "You take a mean where DPO sums. A reply's probability is the product of its tokens', so "
        "its logarithm is their sum.",
        Edit(REPLY, SUMMED, f"{SUMMED} / counts.sum(dim=-1)"),
        Edit(REPLY, "0).sum(dim=-1)", "0).mean(dim=-1)"),
    ),
    Mistake(
        "ignored-targets-counted",
        "Positions whose target is IGNORE are counted. Only those of the reply belong in it.",
        Edit(REPLY, "log_probs.masked_fill(~counts, 0)", "log_probs"),
        Edit(DRIFT, "targets != IGNORE", "targets == targets"),
    ),
    Mistake(
        "mask-inverted",
        "Your mask is the wrong way round: you keep the positions whose target is IGNORE.",
        Edit(DRIFT, "targets != IGNORE", "targets == IGNORE"),
    ),
    Mistake(
        "id-zero-ignored",
        "Targets with id 0 are left out. That is the EOS token, and part of the reply. Note which "
        "targets are IGNORE before you replace them.",
        Edit(REPLY, "targets != IGNORE", "targets > 0"),
        Edit(DRIFT, "targets != IGNORE", "targets > 0"),
    ),
    Mistake(
        "log-probability-sign",
        "You return a loss, which is minus the log-probability. The logarithm itself is negative.",
        Edit(REPLY, "return log", "return -log", spreads=False),
    ),
    Mistake(
        "targets-shifted-twice",
        "The labels are shifted twice. `chat_batch` has shifted them already, so targets[b, t] "
        "goes with logits[b, t].",
        Edit(REPLY, "counts = ", "logits, targets = logits[:, :-1], targets[:, 1:]; counts = "),
    ),
    Mistake(
        "not-log-probabilities",
        "You add up logits or probabilities. It is the logarithms of the probabilities that add.",
        Edit(REPLY, ".log_softmax(dim=-1)", ""),
        Edit(REPLY, ".log_softmax", ".softmax"),
    ),
    Mistake(
        "rows-summed-together",
        "You sum over the whole batch. Each row is a reply of its own, with its own number.",
        Edit(REPLY, "0).sum(dim=-1)", "0).sum()"),
    ),
    Mistake(
        "loss-unstable",
        "You compute a probability and then take its logarithm. On extreme inputs it rounds to 0 "
        "first. Stay with logarithms: torch has `log_softmax` and `F.logsigmoid`.",
        Edit(REPLY, ".log_softmax(dim=-1)", ".softmax(dim=-1).log()", spreads=False),
        Edit(REPLY, SUMMED, f"{SUMMED}.exp().log()", spreads=False),
        Edit(DRIFT, ".log_softmax(dim=-1)", ".softmax(dim=-1).log()"),
        Edit(PAIRS, "F.logsigmoid(margins)", "margins.sigmoid().log()", spreads=False),
        *(
            Edit(
                PAIRS, "F.logsigmoid(margins)", f"(margins.sigmoid() + {tiny}).log()", spreads=False
            )
            for tiny in ("1e-7", "1e-8", "1e-9", "1e-10", "1e-12")
        ),
    ),
    Mistake(
        "preference-reversed",
        "Your margin has the wrong sign, so the loss falls as the rejected reply wins. Look at "
        "which way round each subtraction goes.",
        Edit(PAIRS, "chosen_rewards - rejected_rewards", "rejected_rewards - chosen_rewards"),
    ),
    Mistake(
        "loss-sign",
        "Your loss has the wrong sign. It is minus the logarithm of a probability, so positive.",
        Edit(PAIRS, "return -", "return "),
    ),
    Mistake(
        "loss-without-log",
        "You average the probabilities, or the margins. The loss averages minus the logarithm of "
        "each pair's probability.",
        Edit(PAIRS, "F.logsigmoid(margins)", "margins.sigmoid()"),
        Edit(PAIRS, "-F.logsigmoid(margins)", "(1 - margins.sigmoid())"),
        Edit(PAIRS, "F.logsigmoid(margins)", "margins"),
    ),
    Mistake(
        "loss-not-averaged",
        "The loss is the mean of the pairs' own losses. You sum them, keep them apart, or average "
        "the margins first.",
        Edit(PAIRS, ".mean()", ".sum()"),
        Edit(PAIRS, ".mean()", ""),
        Edit(PAIRS, "(margins).mean()", "(margins.mean())"),
    ),
    Mistake(
        "reference-is-policy",
        "Your copy shares its weights with the model, so it would move as that trains, and every "
        "reward would stay 0. Assigning and `copy.copy` share them; `copy.deepcopy` does not.",
        Edit(COPY, "copy.deepcopy(model)", "model"),
        Edit(COPY, "deepcopy", "copy"),
    ),
    Mistake(
        "reference-not-frozen",
        "The reference is not frozen. Eval mode and `torch.no_grad()` leave `requires_grad` on, "
        "and so does assigning to that name on a module.",
        Edit(COPY, ".requires_grad_(False)", ""),
    ),
    Mistake(
        "reference-in-training",
        "The copy is not in eval mode, so dropout would make its answers random.",
        Edit(COPY, ".eval()", ""),
    ),
    Mistake(
        "original-changed",
        "You freeze the original, or change its mode. Do both to the copy alone.",
        Edit(COPY, "deepcopy(model)", "deepcopy(model.eval())"),
        Edit(COPY, "deepcopy(model)", "deepcopy(model.requires_grad_(False))"),
        Edit(COPY, "deepcopy(model)", "deepcopy(model.requires_grad_(False).eval())"),
    ),
    Mistake(
        "reference-not-frozen",
        LOOSE_REFERENCE,
        Edit(DPO, "torch.no_grad()", "torch.enable_grad()"),
    ),
    Mistake(
        "gradient-cut",
        "The loss is right, but no gradient reaches the policy. Only the reference is to run "
        "without a record for autograd.",
        Edit(DPO, NOW, f"{NOW}.detach()"),
    ),
    Mistake(
        "reply-mean-not-sum",
        "You score with a loss, which is minus a mean over the batch. DPO needs each reply's own "
        "log-probability, which is a sum.",
        Edit(
            DPO,
            "reply_log_probs(reference(inputs), targets)",
            "F.cross_entropy(reference(inputs).mT, targets)",
            "reply_log_probs(policy(inputs), targets)",
            "F.cross_entropy(policy(inputs).mT, targets)",
        ),
        Edit(
            DPO,
            "reply_log_probs(reference(inputs), targets)",
            "-F.cross_entropy(reference(inputs).mT, targets)",
            "reply_log_probs(policy(inputs), targets)",
            "-F.cross_entropy(policy(inputs).mT, targets)",
        ),
    ),
    Mistake(
        "reference-ignored",
        "Your rewards leave the reference out. A reward is how much likelier the policy makes a "
        "reply than the reference does.",
        Edit(DPO, "(now - before)", "now"),
    ),
    Mistake(
        "reference-is-policy",
        "You compare the policy with itself, so every reward is 0.",
        Edit(DPO, "reference(inputs)", "policy(inputs)"),
    ),
    Mistake(
        "log-ratio",
        "Your reward is not beta times the logarithm of a ratio. That is the difference of the two "
        "log-probabilities, and beta multiplies all of it.",
        Edit(DPO, "now - before", "now / before"),
        Edit(DPO, "(now - before)", "(now / before).log()"),
        Edit(DPO, "now - before", "now + before"),
        Edit(DPO, "beta * (now - before)", "beta * now - before"),
        Edit(DPO, "(now - before)", "(now - before).exp()"),
    ),
    Mistake(
        "beta-misplaced",
        "beta must multiply each reward, once, before the sigmoid. Yours is missing, or elsewhere.",
        Edit(DPO, "beta * (now - before)", "now - before"),
        Edit(DPO, "beta * (now - before)", "(now - before) / beta"),
        Edit(DPO, "beta * (now - before)", "beta**2 * (now - before)"),
        Edit(DPO, "beta * (now - before)", "now - before", "return ", "return beta * "),
    ),
    Mistake(
        "kl-reversed",
        "That is KL(reference || policy). The two directions differ: here the policy's "
        "probabilities are the weights. `F.kl_div` takes its arguments the other way round.",
        Edit(DRIFT, "log_p.exp() * (log_p - log_q)", "log_q.exp() * (log_q - log_p)"),
    ),
    Mistake(
        "kl-terms",
        "Each token's term is its probability under the policy, times the policy's "
        "log-probability less the reference's. One of those three is wrong or missing.",
        Edit(DRIFT, "log_p.exp() * ", ""),
        Edit(DRIFT, "log_p.exp() *", "log_q.exp() *"),
        Edit(DRIFT, "log_p.exp() *", "log_p *"),
        Edit(DRIFT, "log_p - log_q", "log_q - log_p"),
        Edit(DRIFT, "(log_p - log_q)", "-log_q"),
        Edit(DRIFT, "log_p - log_q", "logits[counts] - reference_logits[counts]"),
    ),
    Mistake(
        "kl-of-targets-only",
        "You compare the two models on the target token alone. KL sums over the whole vocabulary, "
        "and the targets only say which positions count.",
        Edit(DRIFT, EACH_PLACE, "(log_p - log_q).gather(-1, targets[counts][:, None])"),
    ),
    Mistake(
        "kl-not-per-token",
        "Sum over the vocabulary, and then take one mean over all the batch's reply tokens. You "
        "divide by another count.",
        Edit(DRIFT, ".sum(dim=-1).mean()", ".mean()"),
        Edit(DRIFT, ".mean()", ".sum()"),
        Edit(DRIFT, ".mean()", ".sum() / len(targets)"),
        Edit(DRIFT, ".mean()", ".sum() / targets.numel()"),
        Edit(
            DRIFT,
            ".mean()",
            ".div(counts.sum(1, True).expand_as(counts)[counts]).sum() / len(targets)",
        ),
    ),
    Mistake(
        "reference-ignored",
        "The reference's probabilities do not enter as a factor. With equal rewards, the best "
        "policy must be the reference itself.",
        Edit(BEST, "reference_probs.log() + ", ""),
        Edit(BEST, ".log()", ""),
    ),
    Mistake(
        "beta-misplaced",
        "beta is in the wrong place. A large beta must keep the policy near the reference.",
        Edit(BEST, "rewards / beta", "rewards * beta"),
        Edit(
            BEST,
            "reference_probs.log() + rewards / beta",
            "(reference_probs.log() + rewards) / beta",
        ),
    ),
    Mistake(
        "not-normalised",
        "Your probabilities do not sum to 1.",
        Edit(BEST, ".softmax(dim=-1)", ".exp()"),
    ),
    Mistake(
        "impossible-reply-revived",
        "You add a little to the reference's zeros, so a large reward can revive an impossible "
        "reply. Their logarithm, -inf, is just what softmax needs.",
        *(
            Edit(BEST, "reference_probs.log()", f"(reference_probs + 1e-{n}).log()")
            for n in (8, 9, 12)
        ),
    ),
    Mistake(
        "softmax-unstable",
        "Your exponentials overflow when beta is small. Stay with logarithms until one softmax.",
        Edit(BEST, OPTIMUM, "(w := reference_probs * (rewards / beta).exp()) / w.sum(-1, True)"),
        Edit(
            BEST, OPTIMUM, "(w := reference_probs * (rewards / beta).softmax(-1)) / w.sum(-1, True)"
        ),
    ),
]

MEANINGS = [
    Meaning(
        "Sizes of tensors must match except in dimension 0",
        "batches-joined",
        "You join two tensors whose rows differ in length, as the two batches may. "
        "Run each batch by itself.",
        later_too=False,
    ),
]
