"""Chapter 18: fine-tuning."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn, randint, randn, tensor

import gptref
from gptcheck.judging.calling import attempt, copy_call, randomised, run
from gptcheck.judging.cases import Call, Case, Trial, on_slices
from gptcheck.judging.comparing import WrongForm
from gptcheck.judging.exercise import ROWS_AND_POSITIONS, Exercise
from gptcheck.judging.findings import Finding, finding
from gptcheck.mistakes import Edit, Meaning, Mistake
from gptref import GPT, IGNORE, GPTConfig, ModernConfig, ModernGPT
from gptref.challenges import ch18


class Encode:
    """A tiny tokenizer. Like a real one, it can merge across the join of two texts."""

    PIECES = {"user": 1, "assistant": 2, "system": 3, ":": 4, "\n\n": 6, "\n": 5}

    def __call__(self, text: str) -> list[int]:
        ids = []
        while text:
            piece = next((each for each in self.PIECES if text.startswith(each)), text[:1])
            ids.append(self.PIECES.get(piece) or ord(piece))
            text = text[len(piece) :]
        return ids

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Encode)

    def __repr__(self) -> str:
        return "encode"


def encode_chat() -> Iterator[Case]:
    def case(when: str, *turns: tuple[str, str], stop_id: int = 9) -> Case:
        messages = [{"role": role, "content": content} for role, content in turns]
        return Case(Call(messages, Encode(), stop_id), when)

    question, reply = ("user", "a"), ("assistant", "bc")
    yield case("", question, reply)
    yield case("with several turns", question, reply, ("user", "d"), ("assistant", "e"), stop_id=0)
    yield case(
        "when a message's content has fewer tokens than characters",
        ("user", "a user"),
        ("assistant", "system b"),
    )
    yield case("when a reply is empty", question, ("assistant", ""))
    yield case("with a system message", ("system", "s"), question, reply)
    yield case("when the last message is the user's", question, reply, ("user", "d"))
    yield case("when a message begins with a new line", ("user", "\na\n"), ("assistant", "\nb"))


def _flags(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    (ids, flags), (right_ids, _) = trial.actual.value, trial.expected.value
    if ids == right_ids and len(flags) != len(ids):
        yield finding(
            "flags-miscounted",
            f"Your ids are right, but you return {len(flags)} flags for {len(ids)} ids. Every id "
            "needs a flag of its own. One piece of text can become any number of tokens, so "
            "count the ids that `encode` returns, and remember each message's ending.",
        )
    elif ids == right_ids:
        at = next(i for i, flag in enumerate(flags) if flag != trial.expected.value[1][i])
        if flags[at]:
            yield finding(
                "loss-on-prompt",
                f"Your ids are right, but the flag at index {at} is True, and that token is not "
                "part of a reply. Only the content of the assistant's messages and their EOS "
                "tokens are to be learned. The model is given everything else, including its own "
                "header.",
            )
        else:
            yield finding(
                "reply-not-learned",
                f"Your ids are right, but the flag at index {at} is False, and that token is part "
                "of a reply. The model must learn to write every token of each of the "
                "assistant's replies, including the EOS token at its end.",
            )


def chat_batch() -> Iterator[Case]:
    def chat(ids: list[int], learned: str) -> tuple[list[int], list[bool]]:
        return ids, [mark == "y" for mark in learned]

    short, long = chat([11, 12, 9], ".yy"), chat([21, 22, 23, 24, 9], "...yy")
    turns = chat([31, 32, 9, 33, 34, 9, 35], ".yy.yy.")
    yield Case(Call([long], 7))
    yield Case(Call([short, long], 7), "when the conversations differ in length")
    yield Case(Call([long, short], 9), "when `pad_id` is the EOS token")
    yield Case(Call([short, turns, long], 0), "with several turns")


def replies(batch: int, length: int, vocabulary: int) -> Tensor:
    """Targets whose rows hold replies of different lengths, between a prompt and padding."""
    targets = randint(vocabulary, (batch, length))
    targets[:, 0] = IGNORE
    targets[0, 1] = 0  # A real token, which a careless mask takes for padding.
    for row in range(1, batch):
        targets[row, length - row :] = IGNORE
    return targets


def reply_loss() -> Iterator[Case]:
    logits = tensor([[[1.0, 0.0, 3.0], [2.0, 4.0, 0.5], [0.0, 1.7, 1.1]]])
    yield Case(Call(logits, tensor([[IGNORE, 2, 1]])))
    yield Case(Call(2 * randn(3, 5, 7), replies(3, 5, 7)), "when replies differ in length")
    yield Case(
        Call(2 * randn(2, 4, 130), replies(2, 4, 130)), "with a vocabulary of over 100 tokens"
    )
    large = Call(tensor([[[1.0, 2.0], [1000.0, -1000.0]]]), tensor([[IGNORE, 1]]))
    yield Case(large, "on large logits", gradients=False, tolerance=1e-3)
    yield on_slices(Call(2 * randn(3, 5, 7), replies(3, 5, 7)))


def lora_linear() -> Iterator[Case]:
    build = Call(nn.Linear(3, 5), 2, 6.0)
    yield Case(Call(randn(1, 3)), build=build)
    yield Case(Call(randn(2, 4, 3)), "on a batch", build)
    yield Case(
        Call(randn(2, 6)), "when `base` has no bias", Call(nn.Linear(6, 4, bias=False), 3, 2)
    )


def _when_new(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    """The results are compared with other weights put in, so they cannot show the first ones."""
    assert trial.case.build
    (base, rank, alpha), given = copy_call(trial.case.build).args, trial.case.build.args[0]
    if (layer := attempt(lambda: type(trial.subject)(base, rank, alpha)).value) is None:
        return
    down, up = layer.down.weight, layer.up.weight

    def about(part: str, fault: Finding) -> Finding:
        return replace(fault, part=part)

    if not all(map(torch.equal, layer.base.parameters(), given.parameters())):
        text = (
            "Your `base` does not hold the weights of the layer that was passed in, so what that "
            "layer had learned is lost. Keep the given layer itself, and do not give it new "
            "starting values."
        )
        yield about("base", finding("base-replaced", text))
    if loose := [name for name, p in layer.base.named_parameters() if p.requires_grad]:
        text = (
            f"`base.{loose[0]}` is not frozen, so training would change the original model. LoRA "
            "trains only the adapter."
        )
        hint = (
            "The method `requires_grad_(False)` freezes all of a module's parameters. Assigning "
            "False to a module's `requires_grad` raises no error, but freezes nothing."
        )
        yield about("base", finding("base-not-frozen", text, hint))
    if not (down.any() or up.any()):
        text = (
            "Both `down` and `up` start at zero, so your adapter can never learn. The gradient of "
            "each is a multiple of the other, so both gradients stay at zero too. Ask yourself "
            "how the adapter can add nothing at first without both being zero."
        )
        yield about("down.weight", finding("lora-both-zero", text))
    if (up @ down).any():
        text = (
            "Your adapter adds something as soon as it is made, so it changes the model before "
            "any training. A new `nn.Linear` starts with random weights. Ask yourself which "
            "starting values make the adapter's output zero, and still let it learn."
        )
        yield about("up.weight", finding("lora-starts-changed", text))
    scaling = getattr(layer, "scaling", None)
    if not isinstance(scaling, int | float | Tensor) or abs(scaling - alpha / rank) > 1e-6:
        text = (
            "Your layer has no attribute `scaling` that holds alpha / rank. The docstring asks "
            "for it under that name, because `merge_lora` will read it later."
        )
        yield about("scaling", finding("lora-scaling-not-kept", text))


def add_lora() -> Iterator[Case]:
    config = GPTConfig(vocab_size=5, context_length=3, d_model=4, n_heads=2, n_layers=2)
    yield Case(Call(GPT(config), 2, 6.0))
    modern = ModernConfig(5, 3, d_model=4, n_heads=2, n_kv_heads=1, n_layers=1, d_hidden=3)
    yield Case(Call(ModernGPT(modern), 3, 1.5), "on a ModernGPT")


def _child(holder: Any, name: str) -> Any:
    return getattr(holder, name, None)


def the_adapters(_: Any, call: Call) -> tuple:
    model = call.args[0]
    # By the path that a forward pass takes: `setattr` with a dotted name makes a lookalike.
    reached = {
        name: reduce(_child, name.split("."), model) for name, _ in model.named_modules() if name
    }
    wrapped = {name: part for name, part in reached.items() if hasattr(part, "base")}
    trainable = [name for name, p in model.named_parameters() if p.requires_grad]
    adapters = [name for name in trainable if {"down", "up"} & {*name.split(".")}]
    others = [name for name in trainable if name not in adapters]
    try:
        sizes = {(part.down.out_features, float(part.scaling)) for part in wrapped.values()}
    except (AttributeError, TypeError):
        raise WrongForm(
            "Your `LoRALinear` has no `down` layer or no `scaling`, so the adapters cannot be "
            "checked. Fix `LoRALinear` first."
        ) from None
    # In an order of their own, since a layer that is put in may come last.
    originals = {n.replace(".base", ""): p for n, p in model.named_parameters()}
    weights = [
        p.flatten() for n, p in sorted(originals.items()) if "down" not in n and "up" not in n
    ]
    return (
        sorted(name.removeprefix("blocks.") for name in wrapped),
        len(adapters),
        " and ".join(others[:1] + ["others"] * (len(others) > 1)) or "none",
        ", ".join(f"{rank} and {scaling:g}" for rank, scaling in sorted(sizes)),
        torch.cat(weights).detach(),
    )


def _adapters(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    (wrapped, adapters, others, sizes, _), wanted = trial.actual.value, trial.expected.value
    if wrapped != wanted[0]:
        yield finding(
            "wrong-layers-wrapped",
            "Your model does not have a `LoRALinear` in exactly the right places, which are "
            "`query` and `value` in every block's `attention`. To replace a layer, assign the new "
            "module to that attribute of `attention`. Assigning it to a variable leaves the model "
            "as it was.",
        )
    elif others != "none":
        yield finding(
            "base-not-frozen",
            f"Some of the model's own parameters can still be trained: {others}. Only the "
            "adapters may be trainable. Each `LoRALinear` freezes just its own `base`, so the "
            "rest of the model must be frozen too.",
        )
    elif adapters != wanted[1]:
        yield finding(
            "branches-frozen",
            "Not all of the new adapters can be trained, so they would not learn. "
            "`requires_grad_(False)` freezes whatever is in the model at the time. Check whether "
            "any adapter is already in place when you call it.",
        )
    elif sizes != wanted[3]:
        yield finding(
            "lora-settings",
            "Your adapters have the wrong rank or the wrong scaling. Each `LoRALinear` must get "
            "the `rank` and the `alpha` that were passed in. Compare your arguments with the "
            "order in its `__init__`.",
        )
    else:
        text = (
            "The model's own weights are not what they were, so it has lost some of what it had "
            "learned. Each `LoRALinear` must be given the very layer that it replaces. Check "
            "which layer you pass to each."
        )
        yield finding("base-replaced", text)


def merge_lora() -> Iterator[Case]:
    def layer(base: nn.Linear, rank: int, alpha: float) -> Call:
        return Call(randomised(gptref.LoRALinear(base, rank, alpha)))

    yield Case(layer(nn.Linear(2, 3), 1, 3.0))
    yield Case(layer(nn.Linear(4, 4), 2, 3.0), "when the layer is square")
    yield Case(layer(nn.Linear(5, 3, bias=False), 2, 1.0), "when `base` has no bias")


def the_layer(merged: Any, _: Call) -> tuple:
    if type(merged) is not nn.Linear:
        raise WrongForm(
            f"You return a {type(merged).__name__}, but the docstring asks for a plain `nn.Linear`."
        )
    bias = torch.zeros(len(merged.weight)) if merged.bias is None else merged.bias.detach()
    return merged.weight.detach(), "no" if merged.bias is None else "yes", bias


def _bias_left_behind(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    """A new layer's bias is random, so no known mistake can reproduce it."""
    if trial.difference and trial.actual.drew_random:
        own, again = trial.actual.value, run(exercise, trial.subject, trial.case).value
        if again and torch.equal(own[0], again[0]) and not torch.equal(own[2], again[2]):
            yield finding(
                "merged-bias",
                "Your merged layer has a random bias, as a new `nn.Linear` does. It must have the "
                "same bias as `layer.base`, or no bias if that has none.",
            )


def packed_layout() -> Iterator[Case]:
    yield Case(Call([1, 2]))
    yield Case(Call([3]), "with one conversation")
    yield Case(Call([2, 4, 1, 2]), "with several conversations")


EXERCISES = [
    Exercise(
        gptref.encode_chat,
        encode_chat,
        gradients=False,
        results=("the ids", "the flags"),
        invariants=_flags,
    ),
    Exercise(gptref.chat_batch, chat_batch, gradients=False, results=("inputs", "targets")),
    Exercise(gptref.reply_loss, reply_loss),
    Exercise(gptref.LoRALinear, lora_linear, own_rules=_when_new, properties=ROWS_AND_POSITIONS),
    Exercise(
        gptref.add_lora,
        add_lora,
        gradients=False,
        may_change=1,
        observe=the_adapters,
        invariants=_adapters,
        results=(
            "the layers with a LoRALinear",
            "the number of adapter matrices that can be trained",
            "the other parameters that can be trained",
            "the rank and the scaling",
            "the model's own weights",
        ),
    ),
    Exercise(
        gptref.merge_lora,
        merge_lora,
        gradients=False,
        observe=the_layer,
        results=("the weight", "whether it has a bias", "the bias"),
        trace=_bias_left_behind,
        agrees_by_chance=True,
    ),
]
CHALLENGE = Exercise(
    ch18.packed_layout,
    packed_layout,
    gradients=False,
    results=("mask", "positions"),
    own_mistakes_only=True,
)

CHAT, BATCH, LOSS, LAYER = "encode_chat", "chat_batch", "reply_loss", "LoRALinear"
ADD, MERGE, PACKED = "add_lora", "merge_lora", "packed_layout"
FLAGS = "[False] * len(header) + [is_reply] * len(body)"
ENDING = '([stop_id] if is_reply else encode("\\n"))'
COUNTED = "F.cross_entropy(logits[counts], targets[counts])"
EACH = 'F.cross_entropy(logits.transpose(1, 2), targets, reduction="none")'
FREEZE = "model.requires_grad_(False)"
QUERY = "block.attention.query = LoRALinear(block.attention.query, rank, alpha)"
VALUE = "block.attention.value = LoRALinear(block.attention.value, rank, alpha)"

MISTAKES = [
    Mistake(
        "no-stop-token",
        "Your assistant messages do not end in `stop_id`, so the model would never learn to stop. "
        "A model can end its reply only by writing the EOS token. Check which ending each role "
        "gets.",
        Edit(CHAT, ENDING, 'encode("\\n")'),
        Edit(CHAT, "[stop_id]", "[]"),
    ),
    Mistake(
        "stop-token-not-learned",
        "The last token of each reply, which should be its EOS token, has the flag False. The "
        "model must write the EOS token by itself, or it will never stop, so it has to be learned "
        "along with the reply.",
        Edit(CHAT, "[is_reply] * len(body)", "[is_reply] * (len(body) - 1) + [False]"),
    ),
    Mistake(
        "wrong-ending",
        "All your messages end in `stop_id`, whatever their role. Only the assistant's messages "
        "do. The docstring gives a different ending for every other role.",
        Edit(CHAT, ENDING, "[stop_id]"),
    ),
    Mistake(
        "wrong-ending",
        "Your assistant messages end in a new line as well as `stop_id`. Each message gets just "
        "one ending, and which one depends on its role.",
        Edit(CHAT, "[stop_id]", 'encode("\\n") + [stop_id]'),
        Edit(CHAT, "[stop_id]", '[stop_id] + encode("\\n")'),
    ),
    Mistake(
        "wrong-ending",
        "Messages that are not the assistant's have no ending, so they run straight into the next "
        "header. The docstring gives an ending for those roles too.",
        Edit(CHAT, 'else encode("\\n")', "else []"),
    ),
    Mistake(
        "wrong-ending",
        "You put `stop_id` after the last message only, whatever its role. A conversation can "
        "have several replies, and need not end with one. Each message's ending must depend on "
        "its role, and not on its place in the list.",
        Edit(CHAT, "if is_reply else", "if message is messages[-1] else"),
    ),
    Mistake(
        "wrong-ending",
        "Your replies lose their EOS token when `stop_id` is 0. Python treats 0 as false in a "
        "condition, but here it is an id like any other. Look for a test of `stop_id` itself.",
        Edit(CHAT, "if is_reply else", "if is_reply and stop_id else"),
    ),
    Mistake(
        "wrong-header",
        "The text of your headers is not what the docstring asks for, so they get the wrong ids. "
        "A header is the role, then a colon, and then a new line, with no spaces. Compare yours "
        "with that, character by character.",
        Edit(CHAT, '":\\n"', '":"'),
        Edit(CHAT, '":\\n"', '": "'),
        Edit(CHAT, '":\\n"', '"\\n"'),
    ),
    Mistake(
        "wrong-header",
        "Your messages have no headers, so the model cannot tell who is speaking. Each message "
        "begins with the ids of its header, which the docstring describes.",
        Edit(CHAT, 'encode(message["role"] + ":\\n")', "[]"),
    ),
    Mistake(
        "loss-on-prompt",
        "All your flags are True, so the model would be trained to write the user's messages and "
        "the headers too. Only the content of the assistant's messages and their EOS tokens are "
        "to be learned.",
        Edit(CHAT, FLAGS, "[True] * (len(header) + len(body))"),
    ),
    Mistake(
        "loss-on-prompt",
        "The flags of the assistant's header are True. When the assistant is in use, our program "
        "writes that header, and the model takes over after it. So no header is to be learned.",
        Edit(CHAT, "[False] * len(header)", "[is_reply] * len(header)"),
    ),
    Mistake(
        "loss-on-prompt",
        "The flags of the user's messages are True, so the model would be trained to write those "
        "too. Only the assistant's content and its EOS token are to be learned. Check that your "
        "flags depend on the role.",
        Edit(CHAT, "[is_reply] * len(body)", "[True] * len(body)"),
    ),
    Mistake(
        "loss-on-prompt",
        "The new line that ends a user's message has the flag True. Our program writes that "
        "ending, so it is not to be learned. The only ending that the model writes is the "
        "assistant's EOS token.",
        Edit(CHAT, "[is_reply] * len(body)", "[is_reply] * (len(body) - 1) + [True]"),
    ),
    Mistake(
        "loss-on-prompt",
        "Your targets include the tokens of the prompt, so the flags have no effect. A token "
        "whose flag is False must not count in the loss, so it must be `IGNORE` in the targets.",
        Edit(BATCH, "token if keep else IGNORE", "token"),
    ),
    Mistake(
        "roles-confused",
        "You treat a system message as if it were the assistant's reply. There are more roles "
        "than two, so a message that is not the user's need not be a reply. Only those with the "
        'role "assistant" are.',
        Edit(CHAT, '== "assistant"', '!= "user"'),
    ),
    Mistake(
        "roles-confused",
        "You treat the user's messages as the replies, and the assistant's as part of the prompt. "
        'It is the messages with the role "assistant" that end in `stop_id` and are learned.',
        Edit(CHAT, '== "assistant"', '== "user"'),
    ),
    Mistake(
        "roles-confused",
        "You learn only from the last message of the conversation. A conversation can have "
        "several replies, and all of them are to be learned. Decide by each message's role, and "
        "not by its place in the list.",
        Edit(CHAT, 'message["role"] == "assistant"', "message is messages[-1]"),
        Edit(CHAT, "[is_reply] *", "[is_reply and message is messages[-1]] *"),
    ),
    Mistake(
        "pieces-encoded-together",
        "You join two pieces of a message before you encode them, so the tokenizer can merge "
        "characters across the join. The model would then be trained on different ids from those "
        "that it gets in use. Call `encode` on the header, the content and the ending separately.",
        Edit(
            CHAT,
            f'encode(message["content"]) + {ENDING}',
            'encode(message["content"]) + [stop_id] if is_reply '
            'else encode(message["content"] + "\\n")',
        ),
        Edit(
            CHAT,
            'encode(message["content"])',
            'encode(message["role"] + ":\\n" + message["content"])[len(header) :]',
            "ids += header",
            'ids += encode(message["role"] + ":\\n" + message["content"])[: len(header)]',
        ),
    ),
    Mistake(
        "loss-on-padding",
        "Your targets are padded with `pad_id`, so the model would be trained to predict padding. "
        "Only the inputs need a real id there. The docstring says what the padding's targets must "
        "be.",
        Edit(BATCH, "[IGNORE] * missing", "[pad_id] * missing"),
    ),
    Mistake(
        "stop-taken-for-padding",
        "Every target that equals `pad_id` becomes `IGNORE` in your batch. The EOS token can have "
        "that same id, and then the model never learns to stop. Find the padding from each "
        "conversation's length, and not from its id.",
        Edit(BATCH, "if keep else", "if keep and token != pad_id else"),
    ),
    Mistake(
        "targets-not-shifted",
        "Your targets are not shifted against your inputs, so the model would only learn to copy. "
        "The target at each place must be the token that comes next. The loss does not shift the "
        "targets, so this function has to.",
        Edit(BATCH, "wanted[1:]", "wanted[:-1]"),
    ),
    Mistake(
        "flags-not-shifted",
        "You decide whether a target counts by the flag of its input, so the first token of each "
        "reply is never learned. Each flag belongs to its own id, and it is the target's flag "
        "that matters. Check that the ids and the flags still line up when you use them.",
        Edit(BATCH, "zip(ids, learned,", "zip(ids, [False, *learned[:-1]],"),
    ),
    Mistake(
        "padded-on-left",
        "You put the padding before a conversation's tokens. The causal mask hides only later "
        "tokens, so the real tokens would attend to that padding. The docstring asks for it on "
        "the right.",
        Edit(
            BATCH,
            "ids[:-1] + [pad_id] * missing",
            "[pad_id] * missing + ids[:-1]",
            "wanted[1:] + [IGNORE] * missing",
            "[IGNORE] * missing + wanted[1:]",
        ),
        Edit(BATCH, "ids[:-1] + [pad_id] * missing", "[pad_id] * missing + ids[:-1]"),
    ),
    Mistake(
        "inputs-padded-wrongly",
        "Your inputs are padded with `IGNORE`, which is only for the targets. The inputs go into "
        "the embedding matrix, which has no row -100, so they need a real id. The docstring says "
        "which.",
        Edit(BATCH, "[pad_id] * missing", "[IGNORE] * missing"),
    ),
    Mistake(
        "inputs-padded-wrongly",
        "Your inputs are always padded with 0, whatever is passed in. Use the argument `pad_id`.",
        Edit(BATCH, "[pad_id] * missing", "[0] * missing"),
    ),
    Mistake(
        "batch-transposed",
        "Your tensors have the shape (T, B), with a column for each conversation. They must have "
        "a row for each. If you use `pad_sequence`, note that it gives rows only with "
        "`batch_first=True`.",
        Edit(
            BATCH,
            "tensor(inputs), torch.tensor(targets)",
            "tensor(inputs).T, torch.tensor(targets).T",
        ),
    ),
    Mistake(
        "last-id-kept",
        "The inputs of a shorter conversation still include its last id. That happens if the last "
        "column is cut off after padding, since a short row then loses only padding. Every "
        "conversation must lose its own last id.",
        Edit(BATCH, "ids[:-1] + [pad_id] * missing", "(ids + [pad_id] * missing)[:-1]"),
    ),
    Mistake(
        "targets-shifted-twice",
        "You compare each position's logits with the target of the next position. `chat_batch` "
        "has already shifted the targets, so `targets[b, t]` belongs with `logits[b, t]`. Use "
        "both without shifting them.",
        Edit(LOSS, "counts = ", "logits, targets = logits[:, :-1], targets[:, 1:]; counts = "),
    ),
    Mistake(
        "ignored-targets-counted",
        "Positions whose target is `IGNORE` count in your loss, as if their target were token 0. "
        "Giving them a harmless id avoids an error, but does not leave them out. They must count "
        "neither in the sum nor in the number that you divide by.",
        Edit(
            LOSS, COUNTED, "F.cross_entropy(logits.flatten(0, 1), targets.flatten().clamp(min=0))"
        ),
    ),
    Mistake(
        "divided-by-all-positions",
        "You divide by the number of all the positions, including those whose target is `IGNORE`. "
        "The loss would then shrink whenever there was more padding or a longer prompt. The mean "
        "must be over only the targets that count.",
        Edit(LOSS, COUNTED, f"{EACH}.mean()"),
    ),
    Mistake(
        "divided-by-all-positions",
        "You add up the losses, but do not divide by the number of targets that count. The loss "
        "then grows with the length of the replies. It must be one mean over all such targets in "
        "the batch.",
        Edit(LOSS, COUNTED, f"{EACH}.sum()"),
        Edit(LOSS, COUNTED, f"{EACH}.sum() / len(targets)"),
    ),
    Mistake(
        "mean-of-means",
        "You take a mean within each row, and then a mean over the rows. A token in a short reply "
        "then weighs more than one in a long reply. The docstring asks for one mean over the "
        "whole batch, in which every target that counts weighs the same.",
        Edit(LOSS, COUNTED, f"({EACH}.sum(1) / counts.sum(1)).mean()"),
    ),
    Mistake(
        "id-zero-ignored",
        "Your loss leaves out the targets whose id is 0. That is a real token, and in SmolLM2 it "
        "is the EOS token, so the model would never learn to stop. Only targets that equal "
        "`IGNORE` are to be left out.",
        Edit(LOSS, "targets != IGNORE", "targets > 0"),
    ),
    Mistake(
        "softmax-before-loss",
        "In your loss, softmax is applied twice: the logits become probabilities, and those are "
        "then treated as logits again. The cross-entropy has the softmax inside it, so it must be "
        "given the raw logits.",
        Edit(LOSS, "logits[counts]", "logits[counts].softmax(dim=-1)"),
    ),
    Mistake(
        "lora-scaling",
        "Your adapter's output is multiplied by the wrong number, or by none. The docstring gives "
        "the factor, which depends on both `alpha` and `rank`. Check what you store as `scaling`, "
        "and that `forward` uses it.",
        Edit(LAYER, "self.scaling * ", ""),
        Edit(LAYER, "= alpha / rank", "= alpha"),
        Edit(LAYER, "= alpha / rank", "= rank / alpha"),
    ),
    Mistake(
        "lora-scaling",
        "Your `scaling` is rounded down to a whole number. `//` and `int` drop the fraction, "
        "while `/` keeps it, and the docstring asks for a float.",
        Edit(LAYER, "= alpha / rank", "= alpha // rank"),
    ),
    Mistake(
        "lora-scaling",
        "You multiply the output of `base` by `scaling` too, which changes what the frozen layer "
        "computes. That factor is only for the adapter's output. If you wrote that as one "
        "expression, check its brackets.",
        Edit(
            LAYER, "self.base(x) + self.scaling * ", "self.scaling * self.base(x) + self.scaling * "
        ),
    ),
    Mistake(
        "lora-scaling",
        "You add the adapter's matrix product to the weight without its factor. The layer "
        "multiplies its adapter's output by `layer.scaling`, so the merged weight must allow for "
        "that too.",
        Edit(MERGE, "layer.scaling * ", ""),
    ),
    Mistake(
        "lora-scaling",
        "Your change to the weight is multiplied by the scaling twice. `layer.scaling` already "
        "holds alpha / rank, and the layer applies it just once.",
        Edit(MERGE, "layer.scaling * ", "layer.scaling**2 * "),
    ),
    Mistake(
        "lora-scaling",
        "You multiply the weight of `base` by `scaling` too. In the layer, that factor applies "
        "only to the adapter's output, so it must apply only to the adapter's part of the merged "
        "weight. If you wrote that as one expression, check its brackets.",
        Edit(MERGE, "merged.weight +=", "merged.weight *= layer.scaling; merged.weight +="),
    ),
    Mistake(
        "base-left-out",
        "You return only the adapter's output, so all that the frozen layer has learned is lost. "
        "The adapter is a side path, whose output is added to that of `base`.",
        Edit(LAYER, "self.base(x) + ", ""),
    ),
    Mistake(
        "base-left-out",
        "Your merged weight holds only the adapter's change, so all that the frozen layer has "
        "learned is lost. The change must be added to the weight of `layer.base`.",
        Edit(MERGE, "weight +=", "weight[:] ="),
    ),
    Mistake(
        "lora-branch-not-linear",
        "Your adapter has an activation function between `down` and `up`. Unlike a feed-forward "
        "layer, an adapter has none. It must stay linear, so that it can be merged into the "
        "frozen weight later.",
        Edit(LAYER, "self.up(self.down(x))", "self.up(self.down(x).relu())"),
        Edit(LAYER, "self.up(self.down(x))", "self.up(nn.functional.gelu(self.down(x)))"),
    ),
    Mistake(
        "base-not-frozen",
        "Parameters outside the adapters, such as the embeddings, can still be trained. Each "
        "`LoRALinear` freezes only its own `base`, so the rest of the model must be frozen too, "
        "both inside the blocks and outside them. Neither `eval()` nor assigning False to a "
        "module's `requires_grad` freezes anything.",
        Edit(ADD, FREEZE, "pass"),
        Edit(ADD, FREEZE, "model.blocks.requires_grad_(False)"),
    ),
    Mistake(
        "branches-frozen",
        "Your new adapters are frozen, so they could not learn. `requires_grad_(False)` freezes "
        "whatever is in the model at the time. Check the order in which you freeze the model and "
        "put the adapters in.",
        Edit(ADD, VALUE, f"{VALUE}; {FREEZE}"),
    ),
    Mistake(
        "wrong-layers-wrapped",
        "You put adapters on the wrong set of attention's layers. The docstring asks for one on "
        "`query` and one on `value`, and for none on the other layers.",
        Edit(ADD, VALUE, "pass"),
        Edit(ADD, "attention.value", "attention.key"),
        Edit(ADD, VALUE, f"{VALUE}; {VALUE.replace('value', 'key')}"),
    ),
    Mistake(
        "wrong-layers-wrapped",
        "Only the first block gets its adapters, and every block needs them. Check that you go "
        "through all of `model.blocks`, and do not return early.",
        Edit(ADD, "model.blocks", "model.blocks[:1]"),
    ),
    Mistake(
        "wrong-layers-wrapped",
        "No layer of the model has been replaced by a `LoRALinear`. Making one, or assigning it "
        "to a variable, does not change the model. It must be assigned to the attribute of "
        "`attention` that holds the old layer.",
        Edit(ADD, QUERY, "pass", VALUE, "pass"),
    ),
    Mistake(
        "merged-transposed",
        "The change that you add to the weight is transposed. `nn.Linear` stores its weight in "
        "the shape (out, in), so the change needs that shape too. Write down the shapes of the "
        "weights of `up` and `down`, and see which product has it.",
        Edit(
            MERGE, "layer.up.weight @ layer.down.weight", "layer.down.weight.T @ layer.up.weight.T"
        ),
    ),
    Mistake(
        "no-grad-missing",
        "You change a parameter in place while torch is recording for gradients, which torch does "
        "not allow. Make that change inside a `with torch.no_grad():` block.",
        Edit(MERGE, "torch.no_grad()", "torch.enable_grad()"),
    ),
    Mistake(
        "merged-bias",
        "Your merged layer has no bias, although `layer.base` has one. The adapter changes only "
        "the weight, so the merged layer needs the same bias as `layer.base`.",
        Edit(MERGE, "return merged", "merged.bias = None; return merged"),
    ),
    Mistake(
        "chats-see-each-other",
        "Your mask lets a token attend to the conversations that come before its own. Each "
        "conversation must run as if it were alone. So a key must be hidden if it belongs to "
        "another conversation, even when it comes earlier.",
        Edit(PACKED, "same_chat & ", ""),
    ),
    Mistake(
        "packed-sees-future",
        "Your mask lets a token attend to later tokens of its own conversation. It could then "
        "read its own target. The mask must be causal as well.",
        Edit(PACKED, " & causal_mask(sum(lengths))", ""),
    ),
    Mistake(
        "positions-run-on",
        "Your positions keep counting through the whole row. Each conversation must run as if it "
        "were alone, so its positions must start again from 0.",
        Edit(PACKED, ")), positions", ")), torch.arange(len(owners))"),
    ),
]

MEANINGS = [
    Meaning(
        r"empty\(\).*(?:type float|got float)",
        "lora-settings",
        "A layer is given a float as one of its sizes, and sizes must be whole numbers. `rank` is "
        "a size, but `alpha` is not. Check that the two have not changed places.",
        later_too=False,
    ),
    Meaning(
        r"index -100 is out of bounds|Class values must be non-negative",
        "ignore-used-as-index",
        "You use a target of `IGNORE` as a token's id. `IGNORE` is -100, and no token has that "
        "id, so torch cannot look it up. Leave those positions out first, or give them a harmless "
        "id and discard what is fetched there.",
    ),
]

WHICH_TOKENS = "Which tokens should it learn?"
ADAPTER = "An adapter, by hand"
START = "How an adapter must start"

PASSAGES: dict[str, str] = {
    "encode_chat": "A conversation is one row of tokens",
    "chat_batch": "A batch of different lengths",
    "reply_loss": "The loss on the replies",
    "LoRALinear": ADAPTER,
    "add_lora": "Exercise 5: `add_lora` (2 points, 5 minutes)",
    "merge_lora": "Merging the adapter away",
    "packed_layout": "Challenge: `packed_layout` (optional, 15 minutes)",
    "stop-token-not-learned": WHICH_TOKENS,
    "encode_chat loss-on-prompt": WHICH_TOKENS,
    "reply-not-learned": WHICH_TOKENS,
    "flags-miscounted": WHICH_TOKENS,
    "pieces-encoded-together": "Encode each piece by itself",
    "targets-shifted-twice": "Three mistakes that raise no error",
    "softmax-before-loss": "10: Computing the loss",
    "lora-both-zero": START,
    "lora-starts-changed": START,
    "LoRALinear base-not-frozen": START,
    "lora-settings": ADAPTER,
}
