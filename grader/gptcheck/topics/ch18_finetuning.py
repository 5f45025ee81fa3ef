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

WRONG_LAYERS = (
    "The wrong set of layers has a LoRALinear. It is `query` and `value`, in every block, and each "
    "must be assigned to its place in `attention`."
)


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
    yield case("when a token has several letters", ("user", "a user"), ("assistant", "system b"))
    yield case("when a reply is empty", question, ("assistant", ""))
    yield case("with a system message", ("system", "s"), question, reply)
    yield case("when the last message is the user's", question, reply, ("user", "d"))
    yield case("when a message begins with a new line", ("user", "\na\n"), ("assistant", "\nb"))


def _flags(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    (ids, flags), (right_ids, _) = trial.actual.value, trial.expected.value
    if ids == right_ids and len(flags) != len(ids):
        yield finding(
            "flags-miscounted",
            f"Your ids are right, but you give {len(flags)} flags for {len(ids)} of them. There is "
            "one for each id: count what `encode` returns, with the ending.",
        )
    elif ids == right_ids:
        at = next(i for i, flag in enumerate(flags) if flag != trial.expected.value[1][i])
        yield finding(
            "loss-on-prompt" if flags[at] else "reply-not-learned",
            f"Your ids are right, but the one at place {at} is "
            + (
                "flagged, and is no part of a reply."
                if flags[at]
                else "in a reply, and not flagged."
            )
            + " Every reply is learned, with its EOS token, and nothing else is.",
        )


def chat_batch() -> Iterator[Case]:
    def chat(ids: list[int], learned: str) -> tuple[list[int], list[bool]]:
        return ids, [mark == "y" for mark in learned]

    short, long = chat([11, 12, 9], ".yy"), chat([21, 22, 23, 24, 9], "...yy")
    turns = chat([31, 32, 9, 33, 34, 9, 35], ".yy.yy.")
    yield Case(Call([long], 7))
    yield Case(Call([short, long], 7), "when the chats differ in length")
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
    yield Case(Call(2 * randn(2, 4, 130), replies(2, 4, 130)), "with over 100 tokens")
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
        text = "`base` no longer holds the trained weights. Keep the given layer just as it is."
        yield about("base", finding("base-replaced", text))
    if loose := [name for name, p in layer.base.named_parameters() if p.requires_grad]:
        text = f"`base.{loose[0]}` is not frozen, so training would change the original model."
        hint = "`requires_grad_(False)` freezes a module. Assigning to `requires_grad` does not."
        yield about("base", finding("base-not-frozen", text, hint))
    if not (down.any() or up.any()):
        text = (
            "Both LoRA matrices start at zero. The gradient of each is multiplied by the other, so "
            "neither would ever move. Only one of them may be zero."
        )
        yield about("down.weight", finding("lora-both-zero", text))
    if (up @ down).any():
        text = (
            "A new layer's adapter already adds something, so the model is changed before any "
            "training. One of its two matrices must start at zero."
        )
        yield about("up.weight", finding("lora-starts-changed", text))
    scaling = getattr(layer, "scaling", None)
    if not isinstance(scaling, int | float | Tensor) or abs(scaling - alpha / rank) > 1e-6:
        text = "`scaling` does not hold alpha / rank. `merge_lora` will look for it there."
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
        raise WrongForm("Your LoRALinear lacks `down` or `scaling`. Mend that first.") from None
    # In an order of their own, since a layer that is put in may come last.
    originals = {n.replace(".base", ""): p for n, p in model.named_parameters()}
    weights = [
        p.flatten() for n, p in sorted(originals.items()) if "down" not in n and "up" not in n
    ]
    return (
        sorted(name.removeprefix("blocks.") for name in wrapped),
        len(adapters),
        " and ".join(others[:1] + ["more"] * (len(others) > 1)) or "none",
        ", ".join(f"{rank} and {scaling:g}" for rank, scaling in sorted(sizes)),
        torch.cat(weights).detach(),
    )


def _adapters(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    (wrapped, adapters, others, sizes, _), wanted = trial.actual.value, trial.expected.value
    if wrapped != wanted[0]:
        yield finding("wrong-layers-wrapped", WRONG_LAYERS)
    elif others != "none":
        yield finding("base-not-frozen", f"The model is not all frozen: {others} can be trained.")
    elif adapters != wanted[1]:
        yield finding("branches-frozen", "Some of the new adapters are frozen. Freeze before them.")
    elif sizes != wanted[3]:
        yield finding(
            "lora-settings", "`rank` and `alpha` do not reach LoRALinear in their places."
        )
    else:
        text = (
            "The model's own weights have changed. Each LoRALinear must hold the layer it replaces."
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
        raise WrongForm(f"You return a {type(merged).__name__}; expected a plain `nn.Linear`.")
    bias = torch.zeros(len(merged.weight)) if merged.bias is None else merged.bias.detach()
    return merged.weight.detach(), "no" if merged.bias is None else "yes", bias


def _bias_left_behind(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    """A new layer's bias is random, so no known mistake can reproduce it."""
    if trial.difference and trial.actual.drew_random:
        own, again = trial.actual.value, run(exercise, trial.subject, trial.case).value
        if again and torch.equal(own[0], again[0]) and not torch.equal(own[2], again[2]):
            yield finding(
                "merged-bias",
                "Your layer keeps the random bias that it was built with. It needs that of `base`, "
                "or none if `base` has none.",
            )


def packed_layout() -> Iterator[Case]:
    yield Case(Call([1, 2]))
    yield Case(Call([3]), "with one chat")
    yield Case(Call([2, 4, 1, 2]), "with several chats")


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
        "A reply does not end in `stop_id`. The model would never learn to stop.",
        Edit(CHAT, ENDING, 'encode("\\n")'),
        Edit(CHAT, "[stop_id]", "[]"),
    ),
    Mistake(
        "stop-token-not-learned",
        "The EOS token is there, but is not marked to be learned. The model must produce it by "
        "itself, or it will never stop.",
        Edit(CHAT, "[is_reply] * len(body)", "[is_reply] * (len(body) - 1) + [False]"),
    ),
    Mistake(
        "wrong-ending",
        "A message has the wrong ending. Each reply ends in `stop_id` alone, and every other "
        "message in a new line alone.",
        Edit(CHAT, ENDING, "[stop_id]"),
        Edit(CHAT, "[stop_id]", 'encode("\\n") + [stop_id]'),
        Edit(CHAT, "[stop_id]", '[stop_id] + encode("\\n")'),
        Edit(CHAT, 'else encode("\\n")', "else []"),
        Edit(CHAT, "if is_reply else", "if message is messages[-1] else"),
        Edit(CHAT, "if is_reply else", "if is_reply and stop_id else"),
    ),
    Mistake(
        "wrong-header",
        "A message's header is wrong or missing. It is the role, a colon and a new line.",
        Edit(CHAT, '":\\n"', '":"'),
        Edit(CHAT, '":\\n"', '": "'),
        Edit(CHAT, '":\\n"', '"\\n"'),
        Edit(CHAT, 'encode(message["role"] + ":\\n")', "[]"),
    ),
    Mistake(
        "loss-on-prompt",
        "Tokens of the prompt count. The loss is for the assistant's replies alone: the model is "
        "given everything else, its own header too.",
        Edit(CHAT, FLAGS, "[True] * (len(header) + len(body))"),
        Edit(CHAT, "[False] * len(header)", "[is_reply] * len(header)"),
        Edit(CHAT, "[is_reply] * len(body)", "[True] * len(body)"),
        Edit(CHAT, "[is_reply] * len(body)", "[is_reply] * (len(body) - 1) + [True]"),
        Edit(BATCH, "token if keep else IGNORE", "token"),
    ),
    Mistake(
        "roles-confused",
        "You take a message for a reply that is none, or miss one. Only the role tells: every "
        'message of the "assistant" is a reply, and no other is.',
        Edit(CHAT, '== "assistant"', '!= "user"'),
        Edit(CHAT, '== "assistant"', '== "user"'),
        Edit(CHAT, 'message["role"] == "assistant"', "message is messages[-1]"),
        Edit(CHAT, "[is_reply] *", "[is_reply and message is messages[-1]] *"),
    ),
    Mistake(
        "pieces-encoded-together",
        "You encode pieces together, so tokens can merge across the join. The model would then be "
        "trained on other ids than it is prompted with. Encode each piece by itself.",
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
        "Targets in the padding count, so the model would be trained to predict padding. They "
        "must be IGNORE.",
        Edit(BATCH, "[IGNORE] * missing", "[pad_id] * missing"),
    ),
    Mistake(
        "stop-taken-for-padding",
        "You find the padding by its id. That id is also the EOS token, which is then never "
        "learned. Go by each chat's length.",
        Edit(BATCH, "if keep else", "if keep and token != pad_id else"),
    ),
    Mistake(
        "targets-not-shifted",
        "Each target is its own input, so the model would learn to copy. The target is the id "
        "that comes next: no later step shifts it.",
        Edit(BATCH, "wanted[1:]", "wanted[:-1]"),
    ),
    Mistake(
        "flags-not-shifted",
        "You shift the ids and not their flags, so a reply's first token is never learned. A flag "
        "belongs to the target, and not to the input.",
        Edit(BATCH, "zip(ids, learned,", "zip(ids, [False, *learned[:-1]],"),
    ),
    Mistake(
        "padded-on-left",
        "You pad on the left. With only a causal mask, the real tokens would attend to the "
        "padding. On the right they cannot.",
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
        "The inputs are not padded with `pad_id`. They go into the embedding matrix, so they must "
        "be real ids, and that one.",
        Edit(BATCH, "[pad_id] * missing", "[IGNORE] * missing"),
        Edit(BATCH, "[pad_id] * missing", "[0] * missing"),
    ),
    Mistake(
        "batch-transposed",
        "Your batch is (T, B). A chat is a row: `pad_sequence` needs `batch_first=True` for that.",
        Edit(
            BATCH,
            "tensor(inputs), torch.tensor(targets)",
            "tensor(inputs).T, torch.tensor(targets).T",
        ),
    ),
    Mistake(
        "last-id-kept",
        "A shorter chat keeps its last id among the inputs. Cut that off first, and then pad.",
        Edit(BATCH, "ids[:-1] + [pad_id] * missing", "(ids + [pad_id] * missing)[:-1]"),
    ),
    Mistake(
        "targets-shifted-twice",
        "The labels are shifted twice. `chat_batch` has shifted them already, so targets[b, t] "
        "goes with logits[b, t].",
        Edit(LOSS, "counts = ", "logits, targets = logits[:, :-1], targets[:, 1:]; counts = "),
    ),
    Mistake(
        "ignored-targets-counted",
        "Positions whose target is IGNORE add to your loss. An index of -100, or one clamped to 0, "
        "still picks a logit: those positions must be left out.",
        Edit(
            LOSS, COUNTED, "F.cross_entropy(logits.flatten(0, 1), targets.flatten().clamp(min=0))"
        ),
    ),
    Mistake(
        "divided-by-all-positions",
        "Your sum is divided by the wrong count, or by none. Divide by the number of targets that "
        "count, or a long prompt would make the loss look small.",
        Edit(LOSS, COUNTED, f"{EACH}.mean()"),
        Edit(LOSS, COUNTED, f"{EACH}.sum()"),
        Edit(LOSS, COUNTED, f"{EACH}.sum() / len(targets)"),
    ),
    Mistake(
        "mean-of-means",
        "You average within each row, and then over the rows. A token of a short reply then weighs "
        "more than one of a long reply.",
        Edit(LOSS, COUNTED, f"({EACH}.sum(1) / counts.sum(1)).mean()"),
    ),
    Mistake(
        "id-zero-ignored",
        "Targets with id 0 are left out. That is SmolLM2's EOS token, and only IGNORE is to be "
        "skipped.",
        Edit(LOSS, "targets != IGNORE", "targets > 0"),
    ),
    Mistake(
        "softmax-before-loss",
        "Softmax is applied twice: the cross-entropy takes logits, and has one inside it.",
        Edit(LOSS, "logits[counts]", "logits[counts].softmax(dim=-1)"),
    ),
    Mistake(
        "lora-scaling",
        "The adapter's output, and nothing else, must be multiplied by alpha / rank, once.",
        Edit(LAYER, "self.scaling * ", ""),
        Edit(LAYER, "= alpha / rank", "= alpha"),
        Edit(LAYER, "= alpha / rank", "= rank / alpha"),
        Edit(LAYER, "= alpha / rank", "= alpha // rank"),
        Edit(
            LAYER, "self.base(x) + self.scaling * ", "self.scaling * self.base(x) + self.scaling * "
        ),
        Edit(MERGE, "layer.scaling * ", ""),
        Edit(MERGE, "layer.scaling * ", "layer.scaling**2 * "),
    ),
    Mistake(
        "lora-scaling",
        "You multiply the base's weight by `scaling` too. That factor is for the adapter alone.",
        Edit(MERGE, "merged.weight +=", "merged.weight *= layer.scaling; merged.weight +="),
    ),
    Mistake(
        "base-left-out",
        "The original layer is left out. LoRA adds its adapter to what `base` gives.",
        Edit(LAYER, "self.base(x) + ", ""),
        Edit(MERGE, "weight +=", "weight[:] ="),
    ),
    Mistake(
        "lora-branch-not-linear",
        "There is an activation function in your adapter. It must stay linear, or it could never "
        "be merged into the weight.",
        Edit(LAYER, "self.up(self.down(x))", "self.up(self.down(x).relu())"),
        Edit(LAYER, "self.up(self.down(x))", "self.up(nn.functional.gelu(self.down(x)))"),
    ),
    Mistake(
        "base-not-frozen",
        "The rest of the model is not frozen, so this would be full fine-tuning. Each LoRALinear "
        "freezes only its own layer.",
        Edit(ADD, FREEZE, "pass"),
        Edit(ADD, FREEZE, "model.blocks.requires_grad_(False)"),
    ),
    Mistake(
        "branches-frozen",
        "The new adapters are frozen too, so nothing could learn. Freeze the model before they "
        "are put in.",
        Edit(ADD, VALUE, f"{VALUE}; {FREEZE}"),
    ),
    Mistake(
        "wrong-layers-wrapped",
        WRONG_LAYERS,
        Edit(ADD, VALUE, "pass"),
        Edit(ADD, "attention.value", "attention.key"),
        Edit(ADD, VALUE, f"{VALUE}; {VALUE.replace('value', 'key')}"),
        Edit(ADD, "model.blocks", "model.blocks[:1]"),
        Edit(ADD, QUERY, "pass", VALUE, "pass"),
    ),
    Mistake(
        "merged-transposed",
        "The change that you add is transposed. A weight is stored as (out, in).",
        Edit(
            MERGE, "layer.up.weight @ layer.down.weight", "layer.down.weight.T @ layer.up.weight.T"
        ),
    ),
    Mistake(
        "no-grad-missing",
        "Autograd objects to a change in place to a parameter. Make it under `torch.no_grad()`.",
        Edit(MERGE, "torch.no_grad()", "torch.enable_grad()"),
    ),
    Mistake(
        "merged-bias",
        "The merged layer does not have the bias of `base`: the same numbers if it has one, and "
        "none if not.",
        Edit(MERGE, "return merged", "merged.bias = None; return merged"),
    ),
    Mistake(
        "chats-see-each-other",
        "A token can attend to the chats before its own. It must see its own chat alone.",
        Edit(PACKED, "same_chat & ", ""),
    ),
    Mistake(
        "packed-sees-future",
        "Within a chat, a token can attend to later ones. The mask must still be causal.",
        Edit(PACKED, " & causal_mask(sum(lengths))", ""),
    ),
    Mistake(
        "positions-run-on",
        "Your positions run on through the row. Alone, each chat would start at 0.",
        Edit(PACKED, ")), positions", ")), torch.arange(len(owners))"),
    ),
]

MEANINGS = [
    Meaning(
        r"empty\(\).*(?:type float|got float)",
        "lora-settings",
        "A layer is given a size that is not a whole number. `rank` is a size, and `alpha` is not: "
        "see that each is in its place.",
        later_too=False,
    ),
    Meaning(
        r"index -100 is out of bounds|Class values must be non-negative",
        "ignore-used-as-index",
        "IGNORE is -100, which is no token, and you look it up among the logits. Leave those "
        "positions out first, or give them a harmless id and drop their results.",
    ),
]
