"""Showcases for the exercises of chapters 01 to 15: the parts of the models, and running them."""

import re
from contextlib import ExitStack

import torch
from torch import Tensor, nn

import gptref
from gptref import GPTConfig, encode_prompt, next_token_loss
from gptviz.demo.showcases.common import (
    NEW_TOKENS,
    PASSAGE,
    PROMPT,
    ByteTask,
    Outcome,
    Parts,
    Run,
    Showcase,
    continue_prompt,
    passage_loss,
    same_draws,
    take_step,
)
from gptviz.real_models import Model, copy_weights

TRAINING_STEPS = 200
TRANSLATOR_STEPS = 300
VALIDATION_DATES = 200
EXAMPLE_DATE = ("27 september 1984", "1984-09-27")
TEMPERATURE, TOP_K, TOP_P = 0.8, 50, 0.9
WORD = re.compile(r" ?\w+|\S")  # Enough of GPT-2's rule for plain English.


def _prepare_gpt2() -> Run:
    """Build GPT-2 from the parts, load the real weights, and generate."""
    tensors = gptref.gpt2_tensors()
    tokenizer = gptref.gpt2_tokenizer()

    def run(parts: Parts) -> Outcome:
        with same_draws():
            model = parts["GPT"](GPTConfig()).eval()
            copies = {name: tensor.clone() for name, tensor in tensors.items()}
            parts["load_gpt2_weights"](model, copies)  # A wrong answer may change its input.
            return continue_prompt(model, tokenizer, parts["generate_greedy"])

    return run


def _prepare_tokenizer() -> Run:
    """Give the real GPT-2 text that the parts have cut into tokens."""
    model = gptref.load_gpt2()
    tokenizer = gptref.gpt2_tokenizer()
    ranks = gptref.merge_ranks(tokenizer)

    @torch.no_grad()
    def run(parts: Parts) -> Outcome:
        def encode(text: str) -> Tensor:
            ids = []
            for word in WORD.findall(text):
                pieces = parts["bpe_merge"]([bytes([byte]) for byte in word.encode()], ranks)
                ids += [ranks[piece] for piece in pieces]
            return torch.tensor([ids])

        ids = gptref.generate_greedy(model, encode(PROMPT), NEW_TOKENS, GPTConfig.context_length)
        text = tokenizer.decode(ids[0, -NEW_TOKENS:].tolist())
        return Outcome(text, (passage_loss(model, encode(PASSAGE)),))

    return run


def _prepare_sampler() -> Run:
    """Sample from the real GPT-2 with the parts, and measure its loss on what was drawn."""
    model = gptref.load_gpt2()
    tokenizer = gptref.gpt2_tokenizer()
    count = 2 * NEW_TOKENS

    @torch.no_grad()
    def run(parts: Parts) -> Outcome:
        ids = encode_prompt(tokenizer, PROMPT)
        with same_draws():
            for _ in range(count):
                next_id = parts["sample_next_token"](model(ids)[:, -1], TEMPERATURE, TOP_K, TOP_P)
                ids = torch.cat([ids, next_id], dim=1)
        loss = next_token_loss(model(ids[:, :-1])[:, -count:], ids[:, -count:])
        return Outcome(tokenizer.decode(ids[0, -count:].tolist()), (loss.item(),))

    return run


def _prepare_training() -> Run:
    """Train a small GPT with the parts. Its loss is measured both by the reference and by them."""
    task = ByteTask()

    def run(parts: Parts) -> Outcome:
        with same_draws():
            model = gptref.GPT(task.config(n_layers=1)).apply(gptref.init_weights)
            optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
            for _ in range(TRAINING_STEPS):
                inputs, targets = task.random_batch(parts["make_batch"], batch_size=64)
                parts["train_step"](model, optimizer, inputs, targets)
            reported_loss = float(parts["held_out_loss"](model, *task.validation_batch))
        return Outcome(task.sample(model), (task.validation_loss(model), reported_loss))

    return run


def _prepare_cache() -> Run:
    """Run the real GPT-2 with the parts' KV cache. The passage is read four tokens at a time."""
    model = gptref.load_gpt2()
    tokenizer = gptref.gpt2_tokenizer()
    config = GPTConfig()

    def run(parts: Parts) -> Outcome:
        def logits_in_pieces(ids: Tensor) -> Tensor:
            caches = gptref.empty_caches(config)
            all_logits = []
            for piece in ids.split(4, dim=1):
                logits, caches = parts["cached_forward"](model, config.n_heads, piece, caches)
                all_logits.append(logits)
            return torch.cat(all_logits, dim=1)

        def generate(_model: Model, ids: Tensor, count: int, _context_length: int) -> Tensor:
            return parts["generate_cached"](model, config, ids, count)

        return continue_prompt(logits_in_pieces, tokenizer, generate)

    return run


def _prepare_lens() -> Run:
    """Generate from the logits that the parts' logit lens reads after the last block but one."""
    model = gptref.load_gpt2()
    tokenizer = gptref.gpt2_tokenizer()

    def run(parts: Parts) -> Outcome:
        return continue_prompt(lambda ids: parts["logit_lens"](model, ids)[-2], tokenizer)

    return run


def _prepare_silenced_heads() -> Run:
    """Run the real GPT-2 while the parts silence two heads of every block."""
    model = gptref.load_gpt2()
    tokenizer = gptref.gpt2_tokenizer()

    def run(parts: Parts) -> Outcome:
        def hook(_: nn.Module, inputs: tuple) -> Tensor:
            return parts["silence_heads"](inputs[0], GPTConfig.n_heads, [3, 8])

        with ExitStack() as hooks:
            for block in model.blocks:
                out = block.get_submodule("attention.out")
                hooks.enter_context(out.register_forward_pre_hook(hook))
            return continue_prompt(model, tokenizer)

    return run


def _prepare_bert() -> Run:
    """Build BERT from the parts, and fill the blanks of two texts of different lengths."""
    bert = gptref.load_bert()
    tokenizer = gptref.bert_tokenizer()
    missing_words = {
        "The [MASK] rang twice.": "phone",
        "The [MASK] sank in the storm, a mile from the coast.": "ship",
    }

    def encode(texts: list[str]) -> Tensor:
        return torch.tensor([encoding.ids for encoding in tokenizer.encode_batch(texts)])

    ids = encode(list(missing_words))
    targets = encode([text.replace("[MASK]", word) for text, word in missing_words.items()])
    blank_id = tokenizer.token_to_id("[MASK]")
    is_blank = ids == blank_id

    @torch.no_grad()
    def run(parts: Parts) -> Outcome:
        model = copy_weights(bert, parts["BERT"](gptref.bert_config()))
        filled = parts["fill_blanks"](model, ids.clone(), blank_id)
        loss = next_token_loss(model(ids)[is_blank], targets[is_blank])
        return Outcome(" / ".join(tokenizer.decode_batch(filled.tolist())), (loss.item(),))

    return run


def _prepare_translator() -> Run:
    """Build the date translator from the parts, train it, and translate one date."""
    pairs = [EXAMPLE_DATE, *gptref.date_pairs(5000)]
    characters = {character for written, standard in pairs for character in written + standard}
    alphabet = "_^" + "".join(sorted(characters))  # Padding is id 0, and the start token is id 1.

    def encode(texts: list[str]) -> Tensor:
        rows = [torch.tensor([alphabet.index(character) for character in text]) for text in texts]
        return nn.utils.rnn.pad_sequence(rows, batch_first=True)

    sources = encode([written for written, _ in pairs])
    targets = encode([f"^{standard}" for _, standard in pairs])
    config = GPTConfig(vocab_size=len(alphabet), d_model=64, n_heads=4, n_layers=1, dropout=0)

    def loss_on(model: nn.Module, rows: Tensor) -> Tensor:
        return next_token_loss(model(sources[rows], targets[rows, :-1]), targets[rows, 1:])

    def run(parts: Parts) -> Outcome:
        with same_draws():
            model = parts["Translator"](config)
            optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
            for _ in range(TRANSLATOR_STEPS):
                rows = torch.randint(VALIDATION_DATES, len(pairs), (32,))
                take_step(optimizer, loss_on(model, rows))
        start_id = alphabet.index("^")
        written = parts["translate"](model.eval(), sources[:1], start_id, len("YYYY-MM-DD"))
        loss = loss_on(model, torch.arange(VALIDATION_DATES))
        return Outcome("".join(alphabet[token] for token in written[0]), (loss.item(),))

    return run


def _prepare_smollm() -> Run:
    """Build the modern decoder from the parts, give it SmolLM2's weights, and generate."""
    smollm = gptref.load_smollm()
    tokenizer = gptref.HubTokenizer("smollm2")

    def run(parts: Parts) -> Outcome:
        model = copy_weights(smollm, parts["ModernGPT"](gptref.ModernConfig()))
        return continue_prompt(model, tokenizer)

    return run


ALL = [
    # A wrong `pre_norm` reaches GPT-2 through the block that `complete_for_models` gives it.
    Showcase(("GPT", "pre_norm", "load_gpt2_weights", "generate_greedy"), _prepare_gpt2),
    Showcase(("bpe_merge",), _prepare_tokenizer),
    Showcase(
        ("sample_next_token",),
        _prepare_sampler,
        note=f"Each run has the same random draws, with temperature {TEMPERATURE}, top-k {TOP_K} "
        f"and top-p {TOP_P}. The loss is GPT-2's surprise at the text that was drawn.",
    ),
    Showcase(
        ("make_batch", "train_step", "held_out_loss"),
        _prepare_training,
        model="a small GPT",
        text="The ...",
        losses=("true validation loss", "as reported"),
        note=f"Each model has trained for {TRAINING_STEPS} steps, from the same start.",
    ),
    Showcase(("generate_cached",), _prepare_cache),
    Showcase(("logit_lens",), _prepare_lens, model="GPT-2, read after block 10"),
    Showcase(("silence_heads",), _prepare_silenced_heads, model="GPT-2 without heads 3 and 8"),
    Showcase(
        ("BERT", "fill_blanks"),
        _prepare_bert,
        model="BERT",
        text="two blanks filled",
        note="The loss is the model's surprise at “phone” and “ship” in the blanks.",
    ),
    Showcase(
        ("Translator", "translate"),
        _prepare_translator,
        model="the translator",
        text=EXAMPLE_DATE[0],
        losses=("validation loss",),
        note=f"Each model has trained for {TRANSLATOR_STEPS} steps.",
    ),
    Showcase(("ModernGPT",), _prepare_smollm, model="SmolLM2"),
]
