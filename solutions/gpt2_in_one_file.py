"""GPT-2 in one file: the whole model, the loading of its trained weights, and generation.

To run it, install five packages and give it a prompt. The first run downloads about 550 MB.

    pip install torch numpy safetensors tokenizers huggingface_hub
    python gpt2_in_one_file.py "Data visualization empowers users to"

Each part is defined before it is used, so you can read from the top. For the big picture first,
read `GPT.forward` in section 7, and then `TransformerBlock.forward` in section 6.

A comment such as `# (B, T, D)` gives the shape of the tensor that its line computes.

    B    the batch size, which is the number of texts that are read at once
    T    the number of tokens in each text (at most 1024)
    D    the embedding dimension, which is the size of each token's vector (768)
    H    the number of attention heads (12), each of which has D/H features (64)
    V    the size of the vocabulary (50257)
    ...  any leading dimensions, such as B and T

`python course.py build` makes this file from solutions/gptref, so make any change there.
"""

import math
import sys
from dataclasses import dataclass

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor, nn

# --------------------------------------------------------------------------------------------------
# 1. The sizes
#
# The four sizes of GPT-2 have the same code, and differ only in d_model, n_heads and n_layers.
# --------------------------------------------------------------------------------------------------


@dataclass(frozen=True)
class GPTConfig:
    """The sizes and settings of a GPT. The defaults are those of the smallest GPT-2."""

    vocab_size: int = 50257  # V, the number of different tokens.
    context_length: int = 1024  # The most tokens that the model can read at once.
    d_model: int = 768  # D, the embedding dimension.
    n_heads: int = 12  # H, the number of attention heads in each block.
    n_layers: int = 12  # The number of transformer blocks.
    dropout: float = 0.1  # The probability that dropout zeroes a number, in training only.
    qkv_bias: bool = True  # Whether the query, key and value layers have a bias.
    eps: float = 1e-5  # Layer norm adds this to the variance, so that it never divides by 0.


# --------------------------------------------------------------------------------------------------
# 2. Embeddings (chapter 01)
#
# A tokenizer has already cut the text into tokens, and given each token a whole number, its id. The
# model begins by turning each id into a vector of D numbers.
# --------------------------------------------------------------------------------------------------


class InputEmbedding(nn.Module):
    """Gives each token the sum of two learned vectors: one for its id, and one for its position."""

    def __init__(self, vocab_size: int, context_length: int, d_model: int) -> None:
        super().__init__()
        self.token = nn.Embedding(vocab_size, d_model)
        self.position = nn.Embedding(context_length, d_model)

    def forward(self, ids: Tensor) -> Tensor:
        """Turn `ids` of shape (B, T) into vectors of shape (B, T, D)."""
        positions = torch.arange(ids.shape[1], device=ids.device)  # (T,)
        return self.token(ids) + self.position(positions)  # (B, T, D)


# --------------------------------------------------------------------------------------------------
# 3. Layer norm (chapter 02)
#
# Layer norm gives each token's vector a mean of 0 and a standard deviation of 1, and then applies a
# learned scale and shift. So the next layer gets numbers of a steady size.
# --------------------------------------------------------------------------------------------------


def row_means(x: Tensor) -> Tensor:
    """Return the mean of each row of `x`, that is, the mean over its last dimension.

    `x` has shape (..., D), where "..." stands for any leading dimensions. The last dimension is
    kept with size 1, so the result has shape (..., 1).
    """
    return x.mean(dim=-1, keepdim=True)  # (..., 1)


def row_variances(x: Tensor) -> Tensor:
    """Return the variance of each row of `x`, that is, the variance over its last dimension.

    `x` has shape (..., D), and the result has shape (..., 1). The variance divides by D, the size
    of the last dimension, and not by D - 1.
    """
    deviations = x - row_means(x)  # (..., D)
    return row_means(deviations**2)  # (..., 1)


def layer_norm(x: Tensor, scale: Tensor, shift: Tensor, eps: float = 1e-5) -> Tensor:
    """Normalise each vector along the last dimension of `x`, and then scale and shift it.

    `x` has shape (..., D), and so has the result. `scale` and `shift` each have shape (D,).
    Papers call them gamma and beta, and torch calls them `weight` and `bias`.
    """
    mean = row_means(x)  # (..., 1)
    variance = row_variances(x)  # (..., 1)
    normalised = (x - mean) / torch.sqrt(variance + eps)  # (..., D)
    return normalised * scale + shift  # (..., D)


class LayerNorm(nn.Module):
    """Layer norm as a module, which keeps a learned scale and a learned shift of its own."""

    def __init__(self, d_model: int, eps: float = 1e-5) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(d_model))
        self.shift = nn.Parameter(torch.zeros(d_model))
        self.eps = eps

    def forward(self, x: Tensor) -> Tensor:
        """Take `x` of shape (..., D), and return the same shape."""
        return layer_norm(x, self.scale, self.shift, self.eps)  # (..., D)


# --------------------------------------------------------------------------------------------------
# 4. Attention (chapters 05 and 06)
#
# Attention is the only place where information moves between tokens. Each token makes a query, a
# key and a value. It compares its query with the keys of the tokens up to itself, and takes a
# weighted average of their values. H heads do this side by side.
#
# The first functions are written for any sizes. In GPT-2, the leading dimensions of the queries,
# keys and values are (B, H). Tq and Tk are both T, and dk and dv are both D/H.
# --------------------------------------------------------------------------------------------------


def pairwise_dots(a: Tensor, b: Tensor) -> Tensor:
    """Return the dot product of every row of `a` with every row of `b`.

    `a` has shape (..., M, D) and `b` has shape (..., N, D), with any number of leading
    dimensions. The result has shape (..., M, N). Its entry [i, j] is for row i of `a` and row j
    of `b`.
    """
    return a @ b.transpose(-2, -1)  # (..., M, N)


def attention_scores(q: Tensor, k: Tensor) -> Tensor:
    """Return the score of every query against every key, divided by sqrt(dk).

    `q` has shape (..., Tq, dk), and `k` has shape (..., Tk, dk): there are Tq queries and Tk
    keys, each of dk numbers. The result has shape (..., Tq, Tk), with a row for each query.
    """
    return pairwise_dots(q, k) / math.sqrt(q.shape[-1])  # (..., Tq, Tk)


def softmax(x: Tensor, dim: int = -1) -> Tensor:
    """Turn the scores along dimension `dim` into weights that sum to 1."""
    # Subtracting the same number from every score leaves the weights as they were. With the
    # largest score at 0, exp cannot overflow.
    shifted = x - x.amax(dim=dim, keepdim=True)
    exponentials = torch.exp(shifted)
    return exponentials / exponentials.sum(dim=dim, keepdim=True)


def attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Compute scaled dot-product attention, and return the pair (output, weights).

    `q` has shape (..., Tq, dk), `k` has shape (..., Tk, dk), and `v` has shape (..., Tk, dv). The
    output has shape (..., Tq, dv), and the weights have shape (..., Tq, Tk).
    """
    scores = attention_scores(q, k)  # (..., Tq, Tk)
    if mask is not None:
        # Where the mask is False, softmax must give a weight of exactly 0.
        scores = scores.masked_fill(~mask, -math.inf)  # (..., Tq, Tk)
    weights = softmax(scores, dim=-1)  # (..., Tq, Tk)
    return weights @ v, weights  # (..., Tq, dv) and (..., Tq, Tk)


def causal_mask(length: int) -> Tensor:
    """Return the mask that lets a token attend only to itself and to the tokens before it."""
    return torch.ones(length, length, dtype=torch.bool).tril()  # (T, T)


def split_heads(x: Tensor, n_heads: int) -> Tensor:
    """Share each token's features among the heads, so that each head gets consecutive features.

    `x` has shape (B, T, D). The result has shape (B, H, T, D/H), where H is `n_heads`.
    """
    batch, length, d_model = x.shape
    d_head = d_model // n_heads
    return x.reshape(batch, length, n_heads, d_head).transpose(1, 2)  # (B, H, T, D/H)


def merge_heads(x: Tensor) -> Tensor:
    """Undo `split_heads`, by laying each token's heads side by side again.

    `x` has shape (B, H, T, D/H), and the result has shape (B, T, D).
    """
    batch, n_heads, length, d_head = x.shape
    return x.transpose(1, 2).reshape(batch, length, n_heads * d_head)  # (B, T, D)


class MultiHeadAttention(nn.Module):
    """Causal self-attention with `n_heads` heads, in which no token can see a later token."""

    def __init__(
        self, d_model: int, n_heads: int, dropout: float = 0.0, qkv_bias: bool = True
    ) -> None:
        super().__init__()
        if d_model % n_heads:
            raise ValueError(f"n_heads ({n_heads}) must divide d_model ({d_model}).")
        self.n_heads = n_heads
        self.query = nn.Linear(d_model, d_model, bias=qkv_bias)
        self.key = nn.Linear(d_model, d_model, bias=qkv_bias)
        self.value = nn.Linear(d_model, d_model, bias=qkv_bias)
        self.out = nn.Linear(d_model, d_model)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        """Take `x` of shape (B, T, D), for any T up to 1024, and return the same shape."""
        q = split_heads(self.query(x), self.n_heads)  # (B, H, T, D/H)
        k = split_heads(self.key(x), self.n_heads)  # (B, H, T, D/H)
        v = split_heads(self.value(x), self.n_heads)  # (B, H, T, D/H)
        mask = causal_mask(x.shape[1]).to(x.device)  # (T, T)
        # Dropout must act on the weights before they mix the values, so only they are kept.
        _, weights = attention(q, k, v, mask)  # (B, H, T, T)
        heads = self.dropout(weights) @ v  # (B, H, T, D/H)
        return self.out(merge_heads(heads))  # (B, T, D)


# --------------------------------------------------------------------------------------------------
# 5. The feed-forward sublayer (chapter 03)
#
# Two linear layers in a row would amount to a single linear layer. So GELU stands between them: it
# is a smooth curve that keeps large positive numbers, and sends negative numbers close to 0.
# --------------------------------------------------------------------------------------------------


def gelu(x: Tensor) -> Tensor:
    """Apply the activation function GELU, in the tanh form that GPT-2 uses, to each number."""
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
    return 0.5 * x * (1 + torch.tanh(inner))


class FeedForward(nn.Module):
    """The feed-forward sublayer, or MLP, which works on each token's vector by itself."""

    def __init__(self, d_model: int) -> None:
        super().__init__()
        self.expand = nn.Linear(d_model, 4 * d_model)
        self.project = nn.Linear(4 * d_model, d_model)

    def forward(self, x: Tensor) -> Tensor:
        """Take `x` of shape (..., D), and return the same shape."""
        hidden = gelu(self.expand(x))  # (..., 4D)
        return self.project(hidden)  # (..., D)


# --------------------------------------------------------------------------------------------------
# 6. The transformer block (chapters 04 and 07)
#
# A sublayer never replaces x. It adds its output to x, and that sum is called a residual
# connection. So x, the residual stream, keeps the shape (B, T, D) through every block.
# --------------------------------------------------------------------------------------------------


class TransformerBlock(nn.Module):
    """One block of GPT-2: an attention sublayer, and then a feed-forward sublayer."""

    def __init__(self, config: GPTConfig) -> None:
        super().__init__()
        self.norm1 = LayerNorm(config.d_model, config.eps)
        self.attention = MultiHeadAttention(
            config.d_model, config.n_heads, config.dropout, config.qkv_bias
        )
        self.norm2 = LayerNorm(config.d_model, config.eps)
        self.feed_forward = FeedForward(config.d_model)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor) -> Tensor:
        """Take `x` of shape (B, T, D), and return the same shape."""
        x = x + self.dropout(self.attention(self.norm1(x)))  # (B, T, D)
        return x + self.dropout(self.feed_forward(self.norm2(x)))  # (B, T, D)


def stack_blocks(config: GPTConfig) -> nn.Sequential:
    """Return an `nn.Sequential` of `config.n_layers` TransformerBlocks."""
    return nn.Sequential(*[TransformerBlock(config) for _ in range(config.n_layers)])


# --------------------------------------------------------------------------------------------------
# 7. The whole model (chapter 08)
#
# After the last block, the LM head turns each token's vector into V logits. A logit is a score for
# one token of the vocabulary: the higher it is, the likelier that token is to come next.
# --------------------------------------------------------------------------------------------------


def init_weights(module: nn.Module) -> None:
    """Give a layer small random weights and a zero bias. Use it as `model.apply(init_weights)`."""
    if isinstance(module, nn.Linear | nn.Embedding):
        nn.init.normal_(module.weight, std=0.02)
    if isinstance(module, nn.Linear) and module.bias is not None:
        nn.init.zeros_(module.bias)


class GPT(nn.Module):
    """GPT-2 itself. At each position, it gives a logit for every token that could come next."""

    def __init__(self, config: GPTConfig) -> None:
        super().__init__()
        self.config = config
        self.embedding = InputEmbedding(config.vocab_size, config.context_length, config.d_model)
        self.dropout = nn.Dropout(config.dropout)
        self.blocks = stack_blocks(config)
        self.final_norm = LayerNorm(config.d_model, config.eps)
        self.head = nn.Linear(config.d_model, config.vocab_size, bias=False)
        self.head.weight = self.embedding.token.weight  # One matrix serves both: weight tying.
        self.apply(init_weights)

    def forward(self, ids: Tensor) -> Tensor:
        """Turn `ids` of shape (B, T) into logits of shape (B, T, V)."""
        if not 1 <= ids.shape[1] <= self.config.context_length:
            raise ValueError(f"Give 1 to {self.config.context_length} tokens, not {ids.shape[1]}.")
        x = self.dropout(self.embedding(ids))  # (B, T, D)
        x = self.blocks(x)  # (B, T, D)
        return self.head(self.final_norm(x))  # (B, T, V)


# --------------------------------------------------------------------------------------------------
# 8. Loading the trained weights (chapter 08)
#
# A new model has random weights. The trained ones come from Hugging Face's conversion of OpenAI's
# checkpoint, which is a dictionary of tensors. In its names, wte and wpe are the token and position
# embeddings, h.0 is the first block, ln is a layer norm, and mlp is the feed-forward sublayer.
# --------------------------------------------------------------------------------------------------


def split_qkv(fused: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Cut a weight or a bias of `c_attn` into its three parts, and return them as (q, k, v).

    `fused` has shape (..., 3D), and each of the three parts has shape (..., D).
    """
    q, k, v = fused.chunk(3, dim=-1)
    return q, k, v  # (..., D) each


def load_linear(linear: nn.Linear, weight: Tensor, bias: Tensor) -> None:
    """Copy the weight and the bias of a layer in GPT-2's file into `linear`.

    `weight` has shape (in, out), as it has in that file, and `bias` has shape (out,). Here "in"
    and "out" are the numbers of input and output features.
    """
    with torch.no_grad():
        linear.weight.copy_(weight.T)  # nn.Linear keeps its weight as (out, in).
        linear.bias.copy_(bias)


def load_block(block: TransformerBlock, tensors: dict[str, Tensor], index: int) -> None:
    """Fill `block` from the entries of `tensors` whose names start with "h.<index>."."""

    def stored(layer: str) -> tuple[Tensor, Tensor]:
        return tensors[f"h.{index}.{layer}.weight"], tensors[f"h.{index}.{layer}.bias"]

    for norm, name in [(block.norm1, "ln_1"), (block.norm2, "ln_2")]:
        scale, shift = stored(name)
        with torch.no_grad():
            norm.scale.copy_(scale)
            norm.shift.copy_(shift)

    # The file keeps the query, key and value layers side by side, as one layer named c_attn.
    fused_weight, fused_bias = stored("attn.c_attn")  # (D, 3D) and (3D,)
    q_weight, k_weight, v_weight = split_qkv(fused_weight)  # (D, D) each
    q_bias, k_bias, v_bias = split_qkv(fused_bias)  # (D,) each
    load_linear(block.attention.query, q_weight, q_bias)
    load_linear(block.attention.key, k_weight, k_bias)
    load_linear(block.attention.value, v_weight, v_bias)

    load_linear(block.attention.out, *stored("attn.c_proj"))
    load_linear(block.feed_forward.expand, *stored("mlp.c_fc"))
    load_linear(block.feed_forward.project, *stored("mlp.c_proj"))


def load_gpt2_weights(model: GPT, tensors: dict[str, Tensor]) -> None:
    """Fill `model` from `tensors`, which has the names and the layout of GPT-2's file."""
    with torch.no_grad():
        model.embedding.token.weight.copy_(tensors["wte.weight"])
        model.embedding.position.weight.copy_(tensors["wpe.weight"])
        model.final_norm.scale.copy_(tensors["ln_f.weight"])
        model.final_norm.shift.copy_(tensors["ln_f.bias"])
    for index, block in enumerate(model.blocks):
        load_block(block, tensors, index)


def download(filename: str) -> str:
    """Fetch one of GPT-2's files from Hugging Face, unless it is cached, and return its path."""
    revision = "607a30d783dfa663caf39e06633721c8d4cfcd7e"  # So that the files can never change.
    return hf_hub_download("openai-community/gpt2", filename, revision=revision)


def load_gpt2() -> GPT:
    """Return the smallest GPT-2, with its trained weights."""
    model = GPT(GPTConfig())
    tensors = load_file(download("model.safetensors"))
    load_gpt2_weights(model, tensors)
    return model.eval()  # Eval mode switches dropout off.


# --------------------------------------------------------------------------------------------------
# 9. Generating text (chapter 09)
#
# The model predicts only one token. To write a text, we choose a token, append it, and run the
# model again. Greedy decoding always chooses the likeliest token. Sampling draws one at random: a
# temperature below 1 favours the likelier tokens, and top-k and top-p rule the unlikely ones out.
# --------------------------------------------------------------------------------------------------


def generate_greedy(
    model: nn.Module,
    ids: Tensor,
    max_new_tokens: int,
    context_length: int,
    eos_id: int | None = None,
) -> Tensor:
    """Append the likeliest next token, again and again, at most `max_new_tokens` times.

    `ids` is the prompt, and has shape (1, T). The result is the whole prompt followed by its
    continuation, so it has shape (1, T + the number of new tokens).
    """
    for _ in range(max_new_tokens):
        window = ids[:, -context_length:]  # The model can read no more than this.
        with torch.no_grad():
            logits = model(window)[:, -1]  # (1, V), for the last position only
        next_id = logits.argmax(dim=-1, keepdim=True)  # (1, 1)
        ids = torch.cat([ids, next_id], dim=1)  # (1, T + 1)
        if next_id.item() == eos_id:
            break
    return ids


def top_k_filter(logits: Tensor, k: int) -> Tensor:
    """Return a copy of `logits` in which all but the k largest of each row have become -inf.

    `logits` has shape (..., V), and so has the result. `k` is at least 1, and may be more than V.
    """
    largest = logits.topk(min(k, logits.shape[-1]), dim=-1).values  # (..., k)
    return logits.masked_fill(logits < largest[..., -1:], -math.inf)  # (..., V)


def top_p_mask(sorted_probs: Tensor, p: float) -> Tensor:
    """Say which tokens top-p sampling keeps, given their probabilities in sorted order.

    `sorted_probs` has shape (..., V), and each row is sorted from largest to smallest. The result
    is a boolean tensor of the same shape. In each row, it is True for the shortest run from the
    start whose sum reaches `p`, and False for the rest.
    """
    total_before = sorted_probs.cumsum(dim=-1) - sorted_probs  # (..., V)
    return total_before < p  # (..., V)


def top_p_filter(logits: Tensor, p: float) -> Tensor:
    """Return a copy of `logits` in which only the likeliest tokens of each row are kept.

    `logits` has shape (..., V), and so has the result. Each row keeps as few of its likeliest
    tokens as it takes for their probabilities to reach `p`, where 0 < p < 1. The logits that are
    kept stay unchanged and in their places, and the rest become -inf.
    """
    sorted_probs, order = softmax(logits, dim=-1).sort(dim=-1, descending=True)  # (..., V) each
    keep_sorted = top_p_mask(sorted_probs, p)  # (..., V)
    keep = keep_sorted.scatter(-1, order, keep_sorted)  # (..., V), back in the order of the ids
    return logits.masked_fill(~keep, -math.inf)  # (..., V)


def next_token_probs(
    logits: Tensor, temperature: float = 1.0, top_k: int | None = None, top_p: float | None = None
) -> Tensor:
    """Turn logits into the probabilities from which the next token is drawn.

    `logits` has shape (..., V), and so has the result.
    """
    logits = logits / temperature  # (..., V)
    if top_k is not None:
        logits = top_k_filter(logits, top_k)
    if top_p is not None:
        logits = top_p_filter(logits, top_p)
    return softmax(logits, dim=-1)  # (..., V)


def sample_next_token(
    logits: Tensor, temperature: float = 1.0, top_k: int | None = None, top_p: float | None = None
) -> Tensor:
    """Draw one token id at random for each row, with the probabilities of `next_token_probs`.

    `logits` has shape (B, V), and the ids that are returned have shape (B, 1).
    """
    probs = next_token_probs(logits, temperature, top_k, top_p)  # (B, V)
    return torch.multinomial(probs, num_samples=1)  # (B, 1)


def generate_sampled(
    model: GPT,
    ids: Tensor,
    max_new_tokens: int,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
) -> Tensor:
    """Append `max_new_tokens` tokens to `ids`, of shape (B, T), drawing each one at random."""
    for _ in range(max_new_tokens):
        window = ids[:, -model.config.context_length :]
        with torch.no_grad():
            logits = model(window)[:, -1]  # (B, V), for the last position only
        next_ids = sample_next_token(logits, temperature, top_k, top_p)  # (B, 1)
        ids = torch.cat([ids, next_ids], dim=1)  # (B, T + 1)
    return ids


# --------------------------------------------------------------------------------------------------
# 10. Running it
#
# Text becomes ids, the model adds more ids, and those become text.
# --------------------------------------------------------------------------------------------------


def main() -> None:
    """Continue the prompt on the command line twice: greedily, and then by sampling."""
    prompt = " ".join(sys.argv[1:]) or "Data visualization empowers users to"
    tokenizer = Tokenizer.from_file(download("tokenizer.json"))
    model = load_gpt2()
    ids = torch.tensor([tokenizer.encode(prompt).ids])  # (1, T)

    context_length = model.config.context_length
    greedy = generate_greedy(model, ids, max_new_tokens=20, context_length=context_length)
    print("Greedy: ", tokenizer.decode(greedy[0].tolist(), skip_special_tokens=False))

    sampled = generate_sampled(model, ids, max_new_tokens=20, temperature=0.8, top_k=50, top_p=0.9)
    print("Sampled:", tokenizer.decode(sampled[0].tolist(), skip_special_tokens=False))


if __name__ == "__main__":
    main()
