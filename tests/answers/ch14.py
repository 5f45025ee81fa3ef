"""Sample answers for chapter 14: cross-attention."""

import torch
import torch.nn.functional as F
from torch import nn

from answers.registry import right, wrong
from gptref import (
    CrossAttention,
    DecoderBlock,
    EncoderBlock,
    LayerNorm,
    MultiHeadAttention,
    PositionWise,
    SinusoidalEmbedding,
    attend_heads,
    attention,
    merge_heads,
    padding_mask,
    post_norm,
    relu,
    sinusoidal_positions,
    split_heads,
)


class CrossParts(nn.Module):
    def __init__(self, d_model, n_heads):
        super().__init__()
        self.n_heads = n_heads
        self.query = nn.Linear(d_model, d_model)
        self.key = nn.Linear(d_model, d_model)
        self.value = nn.Linear(d_model, d_model)
        self.out = nn.Linear(d_model, d_model)

    def attend(self, q, k, v, mask):
        return self.out(attend_heads(q, k, v, self.n_heads, mask))


@wrong("CrossAttention", "takes the values from x", "cross-attention-sources")
class CrossValuesFromX(CrossParts):
    def forward(self, x, memory, mask):
        return self.attend(self.query(x), self.key(memory), self.value(x), mask)


@wrong("CrossAttention", "lets the memory ask, and x answer", "cross-attention-sources")
class CrossSwapped(CrossParts):
    def forward(self, x, memory, mask):
        return self.attend(self.query(memory), self.key(x), self.value(x), mask)


@wrong(
    "CrossAttention", "passes no mask, having read that cross-attention has none", "mask-discarded"
)
class CrossUnmasked(CrossParts):
    def forward(self, x, memory, mask):
        return self.attend(self.query(x), self.key(memory), self.value(memory), None)


@right("CrossAttention", "splits and merges the heads itself")
class CrossSplit(CrossParts):
    def forward(self, x, memory, mask):
        parts = self.query(x), self.key(memory), self.value(memory)
        output, _ = attention(*(split_heads(part, self.n_heads) for part in parts), mask)
        return self.out(merge_heads(output))


@right("CrossAttention", "loops over the heads")
class CrossLoop(CrossParts):
    def forward(self, x, memory, mask):
        parts = self.query(x), self.key(memory), self.value(memory)
        heads = zip(*(part.chunk(self.n_heads, -1) for part in parts), strict=True)
        return self.out(torch.cat([attention(*head, mask[:, 0])[0] for head in heads], -1))


class DecoderParts(nn.Module):
    def __init__(self, config):
        super().__init__()
        d = config.d_model
        self.attention = MultiHeadAttention(d, config.n_heads)
        self.cross_attention = CrossAttention(d, config.n_heads)
        self.feed_forward = PositionWise(d, relu)
        self.norm1, self.norm2, self.norm3 = (LayerNorm(d, config.eps) for _ in range(3))

    def forward(self, x, memory, mask):
        x = self.norm1(x + self.attention(x))
        x = self.norm2(x + self.cross_attention(x, memory, mask))
        return self.norm3(x + self.feed_forward(x))


@wrong("DecoderBlock", "uses norm2 twice, as pasted from EncoderBlock", "norm-reused")
class DecoderNormTwice(DecoderParts):
    def forward(self, x, memory, mask):
        x = self.norm1(x + self.attention(x))
        x = self.norm2(x + self.cross_attention(x, memory, mask))
        return self.norm2(x + self.feed_forward(x))


@wrong("DecoderBlock", "gives the mask to the causal attention too", "wrong-arguments")
class DecoderMaskedSelf(DecoderParts):
    def forward(self, x, memory, mask):
        x = post_norm(x, self.norm1, lambda h: self.attention(h, mask))
        x = post_norm(x, self.norm2, lambda h: self.cross_attention(h, memory, mask))
        return post_norm(x, self.norm3, self.feed_forward)


@wrong("DecoderBlock", "passes on the config's dropout, as in chapter 07", "unwanted-dropout")
class DecoderDropout(DecoderParts):
    def __init__(self, config):
        super().__init__(config)
        self.attention = MultiHeadAttention(config.d_model, config.n_heads, config.dropout)


@right("DecoderBlock", "writes the branches out, with an nn.ReLU module")
class DecoderModuleRelu(DecoderParts):
    def __init__(self, config):
        super().__init__(config)
        self.feed_forward = PositionWise(config.d_model, nn.ReLU())


@right("DecoderBlock", "loops over pairs of a norm and a layer, with keywords")
class DecoderLoop(DecoderParts):
    def forward(self, x, memory, mask):
        for norm, layer in [
            (self.norm1, self.attention),
            (self.norm2, lambda h: self.cross_attention(h, memory=memory, mask=mask)),
            (self.norm3, self.feed_forward),
        ]:
            x = post_norm(x, norm, layer)
        return x


class EmbeddingParts(nn.Module):
    def __init__(self, vocab_size, d_model):
        super().__init__()
        self.d_model = d_model
        self.token = nn.Embedding(vocab_size, d_model)


@wrong("SinusoidalEmbedding", "scales the tokens by sqrt(D), like the paper", "sinusoids-misused")
class EmbeddingScaled(EmbeddingParts):
    def forward(self, ids):
        waves = sinusoidal_positions(ids.shape[1], self.d_model)
        return self.token(ids) * self.d_model**0.5 + waves


@wrong("SinusoidalEmbedding", "takes len(ids) for the number of positions", "batch-for-length")
class EmbeddingBatchLength(EmbeddingParts):
    def forward(self, ids):
        return self.token(ids) + sinusoidal_positions(len(ids), self.d_model)


@wrong(
    "SinusoidalEmbedding", "keeps a table of 1024 rows, and does not cut it to T", "table-not-cut"
)
class EmbeddingUncut(EmbeddingParts):
    def __init__(self, vocab_size, d_model):
        super().__init__(vocab_size, d_model)
        self.waves = sinusoidal_positions(1024, d_model)

    def forward(self, ids):
        return self.token(ids) + self.waves


@right("SinusoidalEmbedding", "keeps the table in a plain attribute")
class EmbeddingAttribute(EmbeddingUncut):
    def forward(self, ids):
        return self.token(ids) + self.waves[: ids.shape[1]]


@right("SinusoidalEmbedding", "keeps the table in a buffer, and adds in place")
class EmbeddingBuffer(EmbeddingParts):
    def __init__(self, vocab_size, d_model):
        super().__init__(vocab_size, d_model)
        self.register_buffer("pe", sinusoidal_positions(1024, d_model)[None])

    def forward(self, ids):
        x = self.token(ids)
        x += self.pe[:, : ids.size(1)]
        return x


class TranslatorParts(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.embedding = SinusoidalEmbedding(config.vocab_size, config.d_model)
        self.encoder = nn.ModuleList(EncoderBlock(config, relu) for _ in range(config.n_layers))
        self.decoder = nn.ModuleList(DecoderBlock(config) for _ in range(config.n_layers))
        self.head = nn.Linear(config.d_model, config.vocab_size)

    def encode(self, source, mask):
        memory = self.embedding(source)
        for block in self.encoder:
            memory = block(memory, mask)
        return memory

    def decode(self, target, memory, mask):
        x = self.embedding(target)
        for block in self.decoder:
            x = block(x, memory, mask)
        return self.head(x)

    def forward(self, source, target):
        mask = padding_mask(source)
        return self.decode(target, self.encode(source, mask), mask)


@wrong("Translator", "gives the decoder the target's padding mask", "mask-from-target")
class TranslatorTargetMask(TranslatorParts):
    def forward(self, source, target):
        memory = self.encode(source, padding_mask(source))
        return self.decode(target, memory, padding_mask(target))


@wrong(
    "Translator",
    "gives every encoder block the embedding, and keeps only the last result",
    "blocks-not-chained",
)
class TranslatorUnchained(TranslatorParts):
    def encode(self, source, mask):
        x = self.embedding(source)
        for block in self.encoder:
            memory = block(x, mask)
        return memory


@wrong("Translator", "ties the head, as in BERT", "shared-parameter")
class TranslatorTied(TranslatorParts):
    def __init__(self, config):
        super().__init__(config)
        self.head.weight = self.embedding.token.weight


@right("Translator", "has an encode and a decode method")
class TranslatorMethods(TranslatorParts):
    pass


@right("Translator", "appends to both lists in one loop, with F.relu")
class TranslatorAppended(TranslatorParts):
    def __init__(self, config):
        super().__init__(config)
        self.encoder, self.decoder = nn.ModuleList(), nn.ModuleList()
        for _ in range(config.n_layers):
            self.encoder.append(EncoderBlock(config, F.relu))
            self.decoder.append(DecoderBlock(config))


def likeliest(model, source, target):
    return model(source, target)[:, -1].argmax(-1, keepdim=True)


@wrong("translate", "leaves the start token in the result", "start-token-kept")
def translate_with_start(model, source, start_id, length):
    target = torch.full((len(source), 1), start_id)
    for _ in range(length):
        target = torch.cat([target, likeliest(model, source, target)], 1)
    return target


@wrong("translate", "feeds only the newest token, as with chapter 11's cache", "window-wrong")
def translate_newest_only(model, source, start_id, length):
    token, written = torch.full((len(source), 1), start_id), []
    for _ in range(length):
        token = likeliest(model, source, token)
        written.append(token)
    return torch.cat(written, 1)


@wrong("translate", "counts the start token towards `length`", "token-count")
def translate_one_short(model, source, start_id, length):
    target = torch.full((len(source), 1), start_id)
    while target.shape[1] < length:
        target = torch.cat([target, likeliest(model, source, target)], 1)
    return target[:, 1:]


@right("translate", "fills a tensor that is made in advance, without gradients")
@torch.no_grad()
def translate_preallocated(model, source, start_id, length):
    target = torch.full((len(source), length + 1), start_id)
    for t in range(1, length + 1):
        target[:, t] = model(source, target[:, :t])[:, -1].argmax(-1)
    return target[:, 1:]


@right("translate", "writes one row at a time, in Python lists")
def translate_by_row(model, source, start_id, length):
    rows = []
    for row in source:
        ids = [start_id]
        for _ in range(length):
            ids.append(model(row[None], torch.tensor([ids]))[0, -1].argmax().item())
        rows.append(ids[1:])
    return torch.tensor(rows)


def _rows_one_by_one(model, source, start_id, end_id, max_length):
    rows = []
    for text in source:
        row = [start_id]
        while len(row) <= max_length and end_id not in row[1:]:
            row.append(model(text[None], torch.tensor([row]))[0, -1].argmax().item())
        rows.append(row[1:])
    return rows


@right("translate_until_end", "translates each row by itself, and pads")
def until_end_by_rows(model, source, start_id, end_id, max_length):
    rows = _rows_one_by_one(model, source, start_id, end_id, max_length)
    return nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True)


@right("translate_until_end", "keeps a mask, and joins on a column at a time")
def until_end_by_mask(model, source, start_id, end_id, max_length):
    text = torch.full((len(source), 1), start_id)
    for _ in range(max_length):
        live = (text != end_id).all(dim=1)
        if not live.any():
            break
        column = torch.zeros_like(text[:, :1])
        column[live] = model(source[live], text[live])[:, -1:].argmax(-1)
        text = torch.cat([text, column], dim=1)
    return text[:, 1:]


@wrong("translate_until_end", "pads to the limit", "padded-to-max-length")
def until_end_full_width(model, source, start_id, end_id, max_length):
    rows = _rows_one_by_one(model, source, start_id, end_id, max_length)
    return torch.tensor([row + [0] * (max_length - len(row)) for row in rows])


@wrong(
    "translate_until_end", "feeds every row, and masks what the ended ones write", "ended-rows-fed"
)
def until_end_masking(model, source, start_id, end_id, max_length):
    text = torch.full((len(source), 1), start_id)
    while text.shape[1] <= max_length and (live := (text != end_id).all(1, keepdim=True)).any():
        text = torch.cat([text, model(source, text)[:, -1:].argmax(-1) * live], dim=1)
    return text[:, 1:]


@wrong("translate_until_end", "stops at the first end", "one-end-stops-all")
def until_any_end(model, source, start_id, end_id, max_length):
    text = torch.full((len(source), 1), start_id)
    while text.shape[1] <= max_length and end_id not in text:
        text = torch.cat([text, model(source, text)[:, -1:].argmax(-1)], dim=1)
    return text[:, 1:]


@wrong("translate", "starts with one row, and returns it all", "batch-size-fixed start-token-kept")
def translate_one_row(model, source, start_id, length):
    text = torch.tensor([[start_id]])
    for _ in range(length):
        _, token = torch.max(model(source, text)[:, -1], dim=1)
        text = torch.cat([text, token.unsqueeze(1)], dim=1)
    return text
