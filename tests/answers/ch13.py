"""Sample answers for chapter 13: the encoder."""

import math

import torch
import torch.nn.functional as F
from torch import nn

from answers.registry import right, wrong
from gptref import (
    EncoderAttention,
    EncoderBlock,
    InputEmbedding,
    LayerNorm,
    PositionWise,
    attend_heads,
    gelu,
    padding_mask,
    post_norm,
    pre_norm,
)


@wrong("padding_mask", "marks the padding, and not the real tokens", "mask-inverted")
def mask_inverted(ids):
    return (ids == 0)[:, None, None, :]


@wrong("padding_mask", "copies the example, and so adds only one axis", "padding-mask-axes")
def mask_one_axis(ids):
    return (ids != 0)[:, None, :]


@wrong("padding_mask", "puts the tokens on the query axis", "padding-mask-axes")
def mask_queries(ids):
    return (ids != 0)[:, None, :, None]


@right("padding_mask", "casts to bool, and unsqueezes twice")
def mask_cast(ids):
    return ids.bool().unsqueeze(1).unsqueeze(1)


@right("padding_mask", "clears entries of a tensor of ones, in a loop")
def mask_loop(ids):
    mask = torch.ones(len(ids), 1, 1, ids.shape[1], dtype=torch.bool)
    for b, row in enumerate(ids.tolist()):
        for t, token in enumerate(row):
            if token == 0:
                mask[b, 0, 0, t] = False
    return mask


class AttentionParts(nn.Module):
    def __init__(self, d_model, n_heads):
        super().__init__()
        self.n_heads = n_heads
        self.query = nn.Linear(d_model, d_model)
        self.key = nn.Linear(d_model, d_model)
        self.value = nn.Linear(d_model, d_model)
        self.out = nn.Linear(d_model, d_model)

    def qkv(self, x):
        return self.query(x), self.key(x), self.value(x)


@wrong(
    "EncoderAttention", "keeps chapter 06's causal mask, beside the padding mask", "unwanted-mask"
)
class AttentionStillCausal(AttentionParts):
    def forward(self, x, mask):
        causal = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).tril()
        return self.out(attend_heads(*self.qkv(x), self.n_heads, mask & causal))


@wrong("EncoderAttention", "believes that attend_heads applies `out`", "part-unused")
class AttentionNoOut(AttentionParts):
    def forward(self, x, mask):
        return attend_heads(*self.qkv(x), self.n_heads, mask)


@wrong(
    "EncoderAttention", "unpacks attend_heads as a pair, like `attention`", "single-result-unpacked"
)
class AttentionUnpacked(AttentionParts):
    def forward(self, x, mask):
        output, _ = attend_heads(*self.qkv(x), self.n_heads, mask)
        return self.out(output)


@right("EncoderAttention", "calls attend_heads with keywords")
class AttentionKeywords(AttentionParts):
    def forward(self, x, mask):
        q, k, v = self.qkv(x)
        return self.out(attend_heads(q=q, k=k, v=v, n_heads=self.n_heads, mask=mask))


@right("EncoderAttention", "uses einsum, and no helper")
class AttentionEinsum(AttentionParts):
    def forward(self, x, mask):
        q, k, v = (each.unflatten(-1, (self.n_heads, -1)) for each in self.qkv(x))
        scores = torch.einsum("bqhd,bkhd->bhqk", q, k) / math.sqrt(q.shape[-1])
        weights = torch.where(mask, scores, -math.inf).softmax(-1)
        return self.out(torch.einsum("bhqk,bkhd->bqhd", weights, v).flatten(2))


class PositionWiseParts(nn.Module):
    def __init__(self, d_model, activation):
        super().__init__()
        self.expand = nn.Linear(d_model, 4 * d_model)
        self.project = nn.Linear(4 * d_model, d_model)
        self.activation = activation


@wrong("PositionWise", "still calls gelu, as pasted from chapter 03", "activation-wrong")
class PositionWiseGelu(PositionWiseParts):
    def forward(self, x):
        return self.project(gelu(self.expand(x)))


@wrong("PositionWise", "bends after both layers, and not between them", "activation-misplaced")
class PositionWiseBendLast(PositionWiseParts):
    def forward(self, x):
        return self.activation(self.project(self.expand(x)))


@wrong("PositionWise", "calls the activation in __init__, as if it were a class", "needless-call")
class PositionWiseCalled(PositionWiseParts):
    def __init__(self, d_model, activation):
        super().__init__(d_model, activation())

    def forward(self, x):
        return self.project(self.activation(self.expand(x)))


@right("PositionWise", "loops over the three steps")
class PositionWiseLoop(PositionWiseParts):
    def forward(self, x):
        for step in (self.expand, self.activation, self.project):
            x = step(x)
        return x


@right("PositionWise", "names the function `bend`, and makes the layers in reverse")
class PositionWiseBend(nn.Module):
    def __init__(self, d_model, activation):
        super().__init__()
        self.bend = activation
        self.project = nn.Linear(4 * d_model, d_model, bias=True)
        self.expand = nn.Linear(d_model, 4 * d_model, bias=True)

    def forward(self, x):
        return self.project(self.bend(self.expand(x)))


class BlockParts(nn.Module):
    def __init__(self, config, activation):
        super().__init__()
        self.attention = EncoderAttention(config.d_model, config.n_heads)
        self.norm1 = LayerNorm(config.d_model, config.eps)
        self.feed_forward = PositionWise(config.d_model, activation)
        self.norm2 = LayerNorm(config.d_model, config.eps)


@wrong("EncoderBlock", "is pre-norm, as in chapter 07", "norm-order")
class BlockPreNorm(BlockParts):
    def forward(self, x, mask):
        x = pre_norm(x, self.norm1, lambda h: self.attention(h, mask))
        return pre_norm(x, self.norm2, self.feed_forward)


@wrong("EncoderBlock", "adds a second shortcut around post_norm", "extra-shortcut")
class BlockDoubleShortcut(BlockParts):
    def forward(self, x, mask):
        x = x + post_norm(x, self.norm1, lambda h: self.attention(h, mask))
        return x + post_norm(x, self.norm2, self.feed_forward)


@wrong(
    "EncoderBlock",
    "gives post_norm the attention's result, and not a function",
    "result-for-function",
)
class BlockNoLambda(BlockParts):
    def forward(self, x, mask):
        x = post_norm(x, self.norm1, self.attention(x, mask))
        return post_norm(x, self.norm2, self.feed_forward)


@right("EncoderBlock", "writes both branches out")
class BlockWrittenOut(BlockParts):
    def forward(self, x, mask):
        h = self.norm1(self.attention(x, mask) + x)
        return self.norm2(self.feed_forward(h) + h)


@right("EncoderBlock", "passes the mask by keyword, from an inner function")
class BlockInnerFunction(BlockParts):
    def forward(self, x, mask):
        def attend(h):
            return self.attention(h, mask=mask)

        return post_norm(post_norm(x, self.norm1, attend), self.norm2, self.feed_forward)


class BertParts(nn.Module):
    bend = staticmethod(F.gelu)

    def __init__(self, config):
        super().__init__()
        d = config.d_model
        self.embedding = InputEmbedding(config.vocab_size, config.context_length, d)
        self.embedding_norm = LayerNorm(d, config.eps)
        self.blocks = nn.ModuleList(EncoderBlock(config, self.bend) for _ in range(config.n_layers))
        self.transform = nn.Linear(d, d)
        self.final_norm = LayerNorm(d, config.eps)
        self.head = nn.Linear(d, config.vocab_size)
        self.head.weight = self.embedding.token.weight

    def stream(self, ids):
        x = self.embedding_norm(self.embedding(ids))
        for block in self.blocks:
            x = block(x, padding_mask(ids))
        return x

    def forward(self, ids):
        return self.head(self.final_norm(self.bend(self.transform(self.stream(ids)))))


@wrong("BERT", "uses chapter 03's gelu, and not the exact one", "gelu-tanh-form")
class BertTanhGelu(BertParts):
    bend = staticmethod(gelu)


@wrong("BERT", "forgets the GELU after the transform", "bert-head-order")
class BertNoGelu(BertParts):
    def forward(self, ids):
        return self.head(self.final_norm(self.transform(self.stream(ids))))


@wrong("BERT", "repeats one block, by multiplying a list", "block-repeated")
class BertOneBlock(BertParts):
    def __init__(self, config):
        super().__init__(config)
        self.blocks = nn.ModuleList([EncoderBlock(config, F.gelu)] * config.n_layers)


@right("BERT", "uses nn.GELU modules, and loops over an nn.Sequential")
class BertModules(BertParts):
    def __init__(self, config):
        super().__init__(config)
        self.gelu = nn.GELU()
        self.blocks = nn.Sequential(
            *[EncoderBlock(config, nn.GELU()) for _ in range(config.n_layers)]
        )

    def forward(self, ids):
        return self.head(self.final_norm(self.gelu(self.transform(self.stream(ids)))))


@right("BERT", "writes the GELU with erf, and ties the table to the head")
class BertErf(BertParts):
    bend = staticmethod(lambda x: x * (1 + torch.erf(x / math.sqrt(2))) / 2)

    def __init__(self, config):
        super().__init__(config)
        self.head = nn.Linear(config.d_model, config.vocab_size)
        self.embedding.token.weight = self.head.weight


@wrong("fill_blanks", "writes into the caller's ids", "input-changed")
def fill_in_place(model, ids, blank_id):
    blanks = ids == blank_id
    ids[blanks] = model(ids).argmax(-1)[blanks]
    return ids


@wrong("fill_blanks", "reads the position before the blank, as for a GPT", "wrong-position")
def fill_shifted(model, ids, blank_id):
    logits, filled = model(ids), ids.clone()
    for b, t in (ids == blank_id).nonzero().tolist():
        filled[b, t] = logits[b, t - 1].argmax()
    return filled


@wrong("fill_blanks", "swaps the last two arguments of torch.where", "every-token-replaced")
def fill_swapped(model, ids, blank_id):
    return torch.where(ids == blank_id, ids, model(ids).argmax(-1))


@right("fill_blanks", "assigns into a clone, without gradients")
def fill_clone(model, ids, blank_id):
    filled, blanks = ids.clone(), ids == blank_id
    with torch.no_grad():
        filled[blanks] = model(ids)[blanks].argmax(-1)
    return filled


@right("fill_blanks", "takes the top probability, and mixes by arithmetic")
def fill_arithmetic(model, ids, blank_id):
    best = model(ids).softmax(-1).topk(1).indices.squeeze(-1)
    return best * (ids == blank_id) + ids * (ids != blank_id)


@right("blanked_losses", "makes a row for each real token, in a loop")
def blanked_in_rows(model, ids, blank_id):
    spots, rows = ids.nonzero().tolist(), []
    for b, t in spots:
        rows.append(ids[b].clone())
        rows[-1][t] = blank_id
    result = torch.zeros(ids.shape)
    for (b, t), logits in zip(spots, model(torch.stack(rows)), strict=True):
        result[b, t] = F.cross_entropy(logits[t], ids[b, t])
    return result


def _blanked_logits(model, ids, blank_id):
    copies = ids.repeat(ids.shape[1], 1, 1)
    for t, batch in enumerate(copies):
        batch[:, t] = blank_id
    return model(copies.flatten(0, 1)).unflatten(0, copies.shape[:2]).diagonal(dim1=0, dim2=2)


@right("blanked_losses", "stacks whole batches, and takes a diagonal")
def blanked_by_diagonal(model, ids, blank_id):
    logits = _blanked_logits(model, ids, blank_id)
    return F.cross_entropy(logits, ids, ignore_index=0, reduction="none")


@wrong("blanked_losses", "scores the padding too", "padding-scored")
def blanked_with_padding(model, ids, blank_id):
    return F.cross_entropy(_blanked_logits(model, ids, blank_id), ids, reduction="none")


@wrong("blanked_losses", "runs the text as it is", "token-not-blanked")
def blanked_not_at_all(model, ids, blank_id):
    return F.cross_entropy(model(ids).mT, ids, ignore_index=0, reduction="none")


@wrong("blanked_losses", "calls the model for each position", "model-run-again")
def blanked_in_turn(model, ids, blank_id):
    columns = []
    for t in range(ids.shape[1]):
        logits = model(ids.index_fill(1, torch.tensor(t), blank_id))[:, t]
        columns.append(F.cross_entropy(logits, ids[:, t], ignore_index=0, reduction="none"))
    return torch.stack(columns, dim=1)


@wrong("padding_mask", "counts the real tokens", "padding-assumed-last")
def mask_from_lengths(ids):
    lengths = torch.count_nonzero(ids, dim=1)
    valid = torch.arange(ids.shape[1]) < lengths[:, None]
    return valid[:, None, None, :]
