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
    "The gradient of your loss reaches `reference`. The reference model must stay still, and it "
    "may arrive without being frozen. Check that torch keeps no record for gradients during "
    "either of its runs."
)


def _extreme(call: Call, when: str) -> Case:
    return Case(call, when, gradients=False, tolerance=1e-3)


def reply_log_probs() -> Iterator[Case]:
    yield Case(Call(LOGITS, TARGETS))
    yield Case(Call(2 * randn(3, 5, 7), replies(3, 5, 7)), "when replies differ in length")
    yield Case(
        Call(2 * randn(2, 4, 130), replies(2, 4, 130)), "with a vocabulary of over 100 tokens"
    )
    yield _extreme(Call(EXTREME, EXTREME_TARGETS), "on large logits")
    yield _extreme(Call(randn(2, 90, 7), replies(2, 90, 7)), "on long replies")


def preference_loss() -> Iterator[Case]:
    yield Case(Call(tensor([2.0, -1.0, 0.5]), tensor([0.5, 1.5, 0.25])))
    yield Case(Call(2 * randn(5), 2 * randn(5)), "on more pairs", tolerance=1e-4)
    yield Case(
        Call(tensor([1.0, 2.0]), tensor([1.0, 2.0])), "when the rewards are equal", gradients=False
    )
    yield _extreme(
        Call(tensor([-500.0, 1.0]), tensor([500.0, 0.0])),
        "when the rejected reply's reward is far higher",
    )
    yield _extreme(
        Call(tensor([500.0, 1.0]), tensor([-500.0, 0.0])),
        "when the chosen reply's reward is far higher",
    )


def frozen_copy() -> Iterator[Case]:
    def model() -> nn.Module:
        return nn.Sequential(nn.Linear(2, 3), nn.Dropout(), nn.Linear(3, 2))

    yield Case(Call(model()))
    partly_frozen = model().eval()
    partly_frozen.get_submodule("0").requires_grad_(False)
    yield Case(Call(partly_frozen), "on a model in eval mode that is partly frozen")


def the_two_models(copy: Any, call: Call) -> tuple:
    if not isinstance(copy, nn.Module):
        raise WrongForm(f"You return {kind_of(copy)}, but the docstring asks for a model.")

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
        yield finding(
            "reference-is-policy",
            "Your copy shares parameters with the original model, so it would change whenever the "
            "original was trained. The copy needs weights of its own. Assigning a model to a new "
            "name and `copy.copy` both leave the weights shared.",
        )
    elif original != list(wanted[3:5]):
        yield finding(
            "original-changed",
            "Your function changes the original model: either its mode, or which of its "
            "parameters can be trained. `eval()` and `requires_grad_` change the module that they "
            "are called on, so check that you call them only on the copy.",
        )
    elif trainable:
        yield finding(
            "reference-not-frozen",
            "Some of the copy's parameters can still be trained, and the docstring asks that none "
            "can. Eval mode does not freeze anything. A parameter is frozen only when its own "
            "`requires_grad` is False.",
        )
    elif mode != "eval":
        text = (
            "Some layers of your copy are still in training mode, where dropout makes the results "
            "random. Assigning to `training` changes only the outermost module, while the method "
            "`eval()` reaches every layer."
        )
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
            raise WrongForm(
                "Your loss cannot be used for training, because calling `backward` on it raises "
                f"an error: {error}"
            ) from None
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
            "Your loss is right, but the gradient that it gives the policy is not, so training "
            "would go wrong. Both runs of the policy must be recorded for gradients. Check that "
            "neither is inside `torch.no_grad()`, and that no result of theirs goes through "
            "`.detach()` or `.item()`.",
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
        "You take a mean over each row's tokens, which does not give the log-probability of the "
        "whole reply. A reply's probability is the product of its tokens' probabilities. What "
        "does the logarithm turn a product into?",
        Edit(REPLY, SUMMED, f"{SUMMED} / counts.sum(dim=-1)"),
        Edit(REPLY, "0).sum(dim=-1)", "0).mean(dim=-1)"),
    ),
    Mistake(
        "ignored-targets-counted",
        "Positions whose target is `IGNORE` add to your total, as if their target were token 0. "
        "Giving them a harmless id avoids an error, but a number is still fetched there. Those "
        "entries must add nothing.",
        Edit(REPLY, "log_probs.masked_fill(~counts, 0)", "log_probs"),
    ),
    Mistake(
        "ignored-targets-counted",
        "Your mean includes the positions whose target is `IGNORE`, which belong to the prompt or "
        "the padding. Only the positions of the replies count, so use `targets` to pick those "
        "out.",
        Edit(DRIFT, "targets != IGNORE", "targets == targets"),
    ),
    Mistake(
        "mask-inverted",
        "You average over the positions whose target is `IGNORE`, and leave out all the others. It "
        "must be the other way round, since `IGNORE` marks the positions that are not part of a "
        "reply. Check how you choose the positions.",
        Edit(DRIFT, "targets != IGNORE", "targets == IGNORE"),
    ),
    Mistake(
        "id-zero-ignored",
        "You leave out the positions whose target has the id 0. That is a real token, and in "
        "SmolLM2 it is the EOS token that ends every reply. Only `IGNORE` marks a position to "
        "leave out. If you replace `IGNORE` with 0, note the ignored positions before you do.",
        Edit(REPLY, "targets != IGNORE", "targets > 0"),
        Edit(DRIFT, "targets != IGNORE", "targets > 0"),
    ),
    Mistake(
        "log-probability-sign",
        "Your result has an extra minus sign. This function returns a log-probability, which is "
        "never above 0. It is only a loss that has a minus sign in front.",
        Edit(REPLY, "return log", "return -log", spreads=False),
    ),
    Mistake(
        "targets-shifted-twice",
        "You compare each position's logits with the target of the next position. `chat_batch` "
        "has already shifted the targets, so `targets[b, t]` belongs with `logits[b, t]`. Use "
        "both without shifting them.",
        Edit(REPLY, "counts = ", "logits, targets = logits[:, :-1], targets[:, 1:]; counts = "),
    ),
    Mistake(
        "not-log-probabilities",
        "You add up the targets' raw logits. A logit is not a log-probability, since a token's "
        "probability also depends on all the other logits. Turn the logits into log-probabilities "
        "before you fetch the targets' entries.",
        Edit(REPLY, ".log_softmax(dim=-1)", ""),
    ),
    Mistake(
        "not-log-probabilities",
        "You add up the targets' probabilities. The probabilities of a reply's tokens multiply, "
        "and it is their logarithms that add. Fetch log-probabilities for the targets.",
        Edit(REPLY, ".log_softmax", ".softmax"),
    ),
    Mistake(
        "rows-summed-together",
        "You add up the whole batch into one number. Each row is a separate reply, and needs its "
        "own total, so the result has shape (B,). With no `dim`, `sum` adds every number in a "
        "tensor.",
        Edit(REPLY, "0).sum(dim=-1)", "0).sum()"),
    ),
    Mistake(
        "loss-unstable",
        "Your code is not numerically stable on extreme logits. That happens if a tiny "
        "probability underflows to 0 before you take its logarithm, or if the exponential of a "
        "large logit overflows. Find the log-probabilities without computing the probabilities "
        "first, as `log_softmax` does.",
        Edit(REPLY, ".log_softmax(dim=-1)", ".softmax(dim=-1).log()", spreads=False),
        Edit(DRIFT, ".log_softmax(dim=-1)", ".softmax(dim=-1).log()"),
    ),
    Mistake(
        "loss-unstable",
        "Your code is not numerically stable on very unlikely or long replies. If you compute the "
        "probability of such a reply, it underflows to 0, and its logarithm is then minus "
        "infinity. Work with log-probabilities throughout, and never compute the whole reply's "
        "probability.",
        Edit(REPLY, SUMMED, f"{SUMMED}.exp().log()", spreads=False),
    ),
    Mistake(
        "loss-unstable",
        "Your loss is not numerically stable when a pair's two rewards are far apart. That "
        "happens if a probability rounds to 0 before you take its logarithm, or if an exponential "
        "overflows. Adding a small number only hides the problem. `F.logsigmoid` does the sigmoid "
        "and the logarithm in one stable step.",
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
        "Your margin has the wrong sign, as if the rejected reply were the one that should win. "
        "Check the order of each subtraction, and of the arguments that you pass on.",
        Edit(PAIRS, "chosen_rewards - rejected_rewards", "rejected_rewards - chosen_rewards"),
    ),
    Mistake(
        "loss-sign",
        "A minus sign is missing from your loss, or it has one too many. The logarithm of a "
        "probability is never positive, while a loss should be positive, and lower for a better "
        "model. Compare your signs with the formula in the docstring.",
        Edit(PAIRS, "return -", "return "),
    ),
    Mistake(
        "loss-without-log",
        "Your loss is built from the probability that the chosen reply wins, but never takes its "
        "logarithm. The docstring asks for minus the logarithm of that probability, for each "
        "pair.",
        Edit(PAIRS, "F.logsigmoid(margins)", "margins.sigmoid()"),
        Edit(PAIRS, "-F.logsigmoid(margins)", "(1 - margins.sigmoid())"),
    ),
    Mistake(
        "loss-without-log",
        "Your loss is made directly from the margins. The Bradley-Terry model first turns each "
        "margin into the probability that the chosen reply wins, and the loss comes from the "
        "logarithm of that probability.",
        Edit(PAIRS, "F.logsigmoid(margins)", "margins"),
    ),
    Mistake(
        "loss-not-averaged",
        "You return the sum of the pairs' losses, which grows with the number of pairs. The "
        "docstring asks for their mean.",
        Edit(PAIRS, ".mean()", ".sum()"),
    ),
    Mistake(
        "loss-not-averaged",
        "You return a separate loss for each pair. The docstring asks for a single number, which "
        "is their mean.",
        Edit(PAIRS, ".mean()", ""),
    ),
    Mistake(
        "loss-not-averaged",
        "You average the margins first, and compute one loss from that average. A pair with a "
        "large margin can then hide one that is wrong. Work out each pair's loss first, and take "
        "the mean last.",
        Edit(PAIRS, "(margins).mean()", "(margins.mean())"),
    ),
    Mistake(
        "reference-is-policy",
        "What you return shares its weights with `model`, so it would change whenever `model` was "
        "trained. Assigning a model to a new name copies nothing, and `copy.copy` makes a model "
        "that still shares the old layers. You need a copy that has weights of its own.",
        Edit(COPY, "copy.deepcopy(model)", "model"),
        Edit(COPY, "deepcopy", "copy"),
    ),
    Mistake(
        "reference-not-frozen",
        "The parameters of your copy can still be trained. Eval mode and `torch.no_grad()` do not "
        "freeze them, and nor does assigning False to a module's `requires_grad`. Each "
        "parameter's own `requires_grad` must be False.",
        Edit(COPY, ".requires_grad_(False)", ""),
    ),
    Mistake(
        "reference-in-training",
        "Your copy is still in training mode, where dropout makes the results different on every "
        "run. Freezing the parameters does not change the mode, which has to be set separately.",
        Edit(COPY, ".eval()", ""),
    ),
    Mistake(
        "original-changed",
        "Your function also freezes the original model, or puts it in eval mode, which would "
        "spoil its training. `eval()` and `requires_grad_` change the module that they are called "
        "on. Check that you call them only on the copy.",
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
        "No gradient reaches the policy, so training would change nothing. Only the reference "
        "model's runs belong inside `torch.no_grad()`. Check that the policy's runs are outside "
        "it, and that their results do not go through `.detach()` or `.item()`.",
        Edit(DPO, NOW, f"{NOW}.detach()"),
    ),
    Mistake(
        "reply-mean-not-sum",
        "You score each model with its cross-entropy, which is one mean over all the tokens of "
        "the batch. DPO compares the replies pair by pair, so it needs the log-probability of "
        "each whole reply. That is what your `reply_log_probs` gives.",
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
        "Your rewards come from the policy alone, so `reference` has no effect on the loss. A "
        "reply's implicit reward measures how much likelier the policy makes it than the "
        "reference model does, so it needs both models' log-probabilities.",
        Edit(DPO, "(now - before)", "now"),
    ),
    Mistake(
        "reference-is-policy",
        "The two log-probabilities in your rewards cancel, as happens when a model is compared "
        "with itself. In each reward, one must come from `policy` and the other from `reference`. "
        "Check which model you call each time, and which results you subtract.",
        Edit(DPO, "reference(inputs)", "policy(inputs)"),
    ),
    Mistake(
        "log-ratio",
        "You divide one log-probability by the other. The implicit reward uses the logarithm of a "
        "ratio of probabilities, and `reply_log_probs` has taken the logarithms already. What "
        "does the logarithm turn a ratio into?",
        Edit(DPO, "now - before", "now / before"),
        Edit(DPO, "(now - before)", "(now / before).log()"),
    ),
    Mistake(
        "log-ratio",
        "You add the two models' log-probabilities, which gives the logarithm of a product. The "
        "implicit reward uses the logarithm of their ratio, so it must be 0 when the two models "
        "agree.",
        Edit(DPO, "now - before", "now + before"),
    ),
    Mistake(
        "log-ratio",
        "In your rewards, `beta` multiplies only the policy's log-probability. It must multiply "
        "the whole logarithm of the ratio, so that the reward is 0 when the two models agree. If "
        "you wrote that as one expression, check its brackets.",
        Edit(DPO, "beta * (now - before)", "beta * now - before"),
    ),
    Mistake(
        "log-ratio",
        "Your rewards use the ratio of the two models' probabilities itself. The implicit reward "
        "uses the logarithm of that ratio, so there is no need to turn the log-probabilities back "
        "into probabilities.",
        Edit(DPO, "(now - before)", "(now - before).exp()"),
    ),
    Mistake(
        "beta-misplaced",
        "`beta` has no effect on your loss. It is a factor in each reply's implicit reward, and "
        "sets how far the policy has to move to fit the pairs.",
        Edit(DPO, "beta * (now - before)", "now - before"),
    ),
    Mistake(
        "beta-misplaced",
        "Your rewards are divided by `beta`. They must be multiplied by it, so that with a larger "
        "`beta`, the policy has to move less to reach the same margin.",
        Edit(DPO, "beta * (now - before)", "(now - before) / beta"),
    ),
    Mistake(
        "beta-misplaced",
        "Your margin is multiplied by `beta` twice. It belongs in the implicit rewards, so the "
        "margin between them already includes it.",
        Edit(DPO, "beta * (now - before)", "beta**2 * (now - before)"),
    ),
    Mistake(
        "beta-misplaced",
        "You multiply the finished loss by `beta`. It is a factor in each implicit reward, so it "
        "must be applied before the rewards go into the preference loss.",
        Edit(DPO, "beta * (now - before)", "now - before", "return ", "return beta * "),
    ),
    Mistake(
        "kl-reversed",
        "You compute KL(reference || policy), and the docstring asks for KL(policy || reference). "
        "The two differ, because the first model's probabilities are the ones that multiply the "
        "logarithms. If you use `F.kl_div`, note that it takes the two models in the opposite "
        "order.",
        Edit(DRIFT, "log_p.exp() * (log_p - log_q)", "log_q.exp() * (log_q - log_p)"),
    ),
    Mistake(
        "kl-terms",
        "You add up the differences of the log-probabilities with equal weight for every token of "
        "the vocabulary. The KL divergence is an average in which each token counts as much as "
        "the policy's probability for it.",
        Edit(DRIFT, "log_p.exp() * ", ""),
    ),
    Mistake(
        "kl-terms",
        "You weight each difference of log-probabilities by the reference model's probability. In "
        "KL(policy || reference), the weights are the policy's probabilities.",
        Edit(DRIFT, "log_p.exp() *", "log_q.exp() *"),
    ),
    Mistake(
        "kl-terms",
        "You weight each difference by the policy's log-probability. The weight must be the "
        "probability itself, which you can get back from its logarithm.",
        Edit(DRIFT, "log_p.exp() *", "log_p *"),
    ),
    Mistake(
        "kl-terms",
        "Your result has an extra minus sign. A KL divergence is never negative, so check the "
        "order in which you subtract the two models' log-probabilities.",
        Edit(DRIFT, "log_p - log_q", "log_q - log_p"),
    ),
    Mistake(
        "kl-terms",
        "Your terms use the logarithm of the reference model's probability alone, which gives a "
        "cross-entropy. The KL divergence compares the two models' log-probabilities, so it must "
        "be 0 when they agree.",
        Edit(DRIFT, "(log_p - log_q)", "-log_q"),
    ),
    Mistake(
        "kl-terms",
        "You take the difference of the two models' raw logits. Logits are not log-probabilities, "
        "and each model's may be shifted by a different amount. Turn both into log-probabilities "
        "before you compare them.",
        Edit(DRIFT, "log_p - log_q", "logits[counts] - reference_logits[counts]"),
    ),
    Mistake(
        "kl-of-targets-only",
        "You compare the two models only on the target token at each position. The KL divergence "
        "is a sum over every token of the vocabulary. Here the targets only say which positions "
        "count.",
        Edit(DRIFT, EACH_PLACE, "(log_p - log_q).gather(-1, targets[counts][:, None])"),
    ),
    Mistake(
        "kl-not-per-token",
        "You divide by the size of the vocabulary, as a mean over all the entries does. The KL "
        "divergence at one position is a sum over the vocabulary, and only the positions are "
        "averaged.",
        Edit(DRIFT, ".sum(dim=-1).mean()", ".mean()"),
    ),
    Mistake(
        "kl-not-per-token",
        "You add up the positions' divergences, but do not divide by the number of positions that "
        "count. The result must be one mean over the positions whose target is not `IGNORE`. "
        "Check whether you divide, and what exactly you count.",
        Edit(DRIFT, ".mean()", ".sum()"),
        Edit(DRIFT, ".mean()", ".sum() / len(targets)"),
        Edit(DRIFT, ".mean()", ".sum() / targets.numel()"),
    ),
    Mistake(
        "kl-not-per-token",
        "You take a mean within each row, and then a mean over the rows. A token in a short reply "
        "then weighs more than one in a long reply. The docstring asks for one mean over all the "
        "positions that count.",
        Edit(
            DRIFT,
            ".mean()",
            ".div(counts.sum(1, True).expand_as(counts)[counts]).sum() / len(targets)",
        ),
    ),
    Mistake(
        "reference-ignored",
        "Your result depends only on the rewards, so `reference_probs` has no effect. The KL "
        "penalty keeps the policy near the reference model. When all the rewards are equal, the "
        "best policy must be the reference model itself.",
        Edit(BEST, "reference_probs.log() + ", ""),
    ),
    Mistake(
        "reference-ignored",
        "You put the reference model's probabilities into the softmax as if they were logits. "
        "Softmax takes the exponential of what it is given. Test your formula with equal rewards, "
        "where it must give `reference_probs` back.",
        Edit(BEST, ".log()", ""),
    ),
    Mistake(
        "beta-misplaced",
        "`beta` is in the wrong place in your formula. It is the strength of the penalty, so with "
        "a very large `beta`, the best policy must be almost the same as `reference_probs`. Test "
        "your formula on that case, and solve the chapter's equation for ln p again.",
        Edit(BEST, "rewards / beta", "rewards * beta"),
        Edit(
            BEST,
            "reference_probs.log() + rewards / beta",
            "(reference_probs.log() + rewards) / beta",
        ),
    ),
    Mistake(
        "not-normalised",
        "Your numbers do not add up to 1. Each row must be a set of probabilities over all the "
        "replies to one prompt.",
        Edit(BEST, ".softmax(dim=-1)", ".exp()"),
    ),
    Mistake(
        "impossible-reply-revived",
        "A reply whose reference probability is 0 gets some probability from your code, if its "
        "reward is large enough. That happens when a small number is added to the zeros, or they "
        "are clamped. There is no need for that: the logarithm of 0 is minus infinity, to which "
        "softmax gives the probability 0.",
        *(
            Edit(BEST, "reference_probs.log()", f"(reference_probs + 1e-{n}).log()")
            for n in (8, 9, 12)
        ),
    ),
    Mistake(
        "softmax-unstable",
        "Your code is not numerically stable when rewards / beta is very large. That happens if "
        "the exponentials overflow, or if they underflow to 0, before you combine them with "
        "`reference_probs`. Combine the two as logarithms, and turn the result into probabilities "
        "only at the end.",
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
        "You join two tensors whose rows have different lengths, which `torch.cat` cannot do. The "
        "chosen batch and the rejected batch may differ in T, so run each of them through the "
        "models separately.",
        later_too=False,
    ),
]

WHOLE_REPLY = "How likely is a whole reply?"
PREFERENCE_LOSS = "From a comparison to a loss"
STAYS_STILL = "The reference model must stay still"
DIVERGENCE = "The KL divergence"

PASSAGES: dict[str, str] = {
    "reply_log_probs": "From a batch",
    "preference_loss": PREFERENCE_LOSS,
    "frozen_copy": STAYS_STILL,
    "dpo_loss": "DPO: the rewards are hidden in the policy",
    "kl_drift": "Measuring how far a real model has moved",
    "best_policy": "Challenge: `best_policy` (optional, 15 minutes)",
    "reply-mean-not-sum": WHOLE_REPLY,
    "log-probability-sign": WHOLE_REPLY,
    "not-log-probabilities": WHOLE_REPLY,
    "reply_log_probs loss-unstable": "10: Computing the loss",
    "preference-reversed": PREFERENCE_LOSS,
    "reference-not-frozen": STAYS_STILL,
    "dpo_loss gradient-cut": "Exercise 4: `dpo_loss` (3 points, 15 minutes)",
    "kl-reversed": DIVERGENCE,
    "kl-terms": DIVERGENCE,
}
