"""Cases for the encoder and the encoder-decoder: chapters 13 and 14."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor, nn, randint, randn, tensor

import gptref
from gptcheck.exercises.attention import READY_MADE_ATTENTION
from gptcheck.exercises.generation import VOCABULARY, ToyModel
from gptcheck.exercises.layers import ROWS_AND_POSITIONS
from gptcheck.exercises.models import CAUSAL, SMALL
from gptcheck.judging.exercise import Call, Case, Exercise

ROWS = frozenset({"rows"})
BLANK = 3
REAL = tensor([[1, 1, 1, 1, 0, 0], [1, 1, 1, 1, 1, 0]]).bool()
PADDED = REAL[:, None, None]
UNPADDED = torch.ones(1, 1, 1, 6, dtype=torch.bool)


def _stream(length: int) -> Tensor:
    return 1.5 * randn(2, length, 12) + 0.5


def _padded_ids() -> Tensor:
    return randint(1, 17, REAL.shape) * REAL


def padding_mask() -> Iterator[Case]:
    yield Case(Call(tensor([[7, 1, 4, 0], [5, 9, 0, 0]])))
    yield Case(Call(tensor([[0, 0, 2, 0, 8]])), "when the padding is not at the end")
    yield Case(Call(randint(1, 17, (3, 5))), "with no padding")


def _with_masks(build: Call, *streams: Tensor) -> Iterator[Case]:
    yield Case(Call(*(x[:1] for x in streams), UNPADDED), build=build, gradients=False)
    yield Case(Call(*streams, PADDED), "on a padded batch", build, training=True)


def encoder_attention() -> Iterator[Case]:
    yield from _with_masks(Call(12, 3), _stream(6))
    yield Case(Call(_stream(6), PADDED), "with another number of heads", Call(12, 4))


def position_wise() -> Iterator[Case]:
    yield Case(Call(2 * randn(2, 3, 5)), build=Call(5, torch.tanh))
    yield Case(Call(2 * randn(3, 7)), "with another activation", Call(7, torch.sigmoid))


def _block(streams: list[Tensor], *more: object) -> Iterator[Case]:
    yield from _with_masks(Call(SMALL, *more), *streams)
    other = Call(replace(SMALL, eps=0.5, n_heads=2), *more)
    yield Case(Call(*streams, PADDED), "when eps is not the default", other, gradients=False)
    dropping = Call(replace(SMALL, dropout=0.3), *more)
    yield Case(Call(*streams, PADDED), "in training mode", dropping, training=True, gradients=False)


def encoder_block() -> Iterator[Case]:
    return _block([_stream(6)], torch.tanh)


def _model(*ids: Tensor) -> Iterator[Case]:
    def case(rows: tuple[Tensor, ...], when: str, build: Call, gradients: bool = False) -> Case:
        return Case(Call(*rows), when, build, gradients=gradients, tolerance=2e-5)

    plain = Call(SMALL)
    yield case(tuple(each[:1, :4] for each in ids), "", plain)
    yield case(ids, "on a padded batch", plain, gradients=True)
    yield case(ids, "when eps is not the default", Call(replace(SMALL, eps=0.5, n_layers=1)))


def bert() -> Iterator[Case]:
    return _model(_padded_ids())


class ToyEncoder(nn.Module):
    """Its guess at each place depends on the whole row, and is never what stands there."""

    def __repr__(self) -> str:
        return "model"

    def forward(self, ids: Tensor) -> Tensor:
        places = torch.arange(ids.shape[1])
        steps = 1 + (ids.sum(dim=1, keepdim=True) + 5 * places) % (VOCABULARY - 1)
        return 0.1 * nn.functional.one_hot((ids + steps) % VOCABULARY, VOCABULARY)


def fill_blanks() -> Iterator[Case]:
    model = ToyEncoder().eval()
    yield Case(Call(model, tensor([[7, 1, BLANK, 4]]), BLANK))
    several = tensor([[BLANK, 5, BLANK, 6, 0], [8, 2, 9, 1, BLANK]])
    yield Case(Call(model, several, BLANK), "with several blanks")
    yield Case(Call(model, several, 9), "with another blank_id")
    yield Case(Call(model, randint(4, VOCABULARY, (2, 3)), BLANK), "with no blank")


def cross_attention() -> Iterator[Case]:
    yield from _with_masks(Call(12, 3), _stream(5), _stream(6))
    yield Case(Call(_stream(6), _stream(6), PADDED), "when T equals S", Call(12, 4))


def decoder_block() -> Iterator[Case]:
    return _block([_stream(5), _stream(6)])


def sinusoidal_embedding() -> Iterator[Case]:
    build = Call(17, 6)
    yield Case(Call(randint(17, (1, 2))), build=build)
    yield Case(Call(randint(17, (3, 5))), "with a batch above 1", build)
    longest = Call(randint(17, (1, 1024)))
    yield Case(longest, "with 1024 tokens", Call(17, 4), gradients=False, tolerance=3e-4)


def translator() -> Iterator[Case]:
    return _model(_padded_ids(), randint(1, 17, (2, 3)))


class ToyTranslator(ToyModel):
    """Its choice depends on the source, and on every token of the target so far."""

    def forward(self, source: Tensor, target: Tensor) -> Tensor:  # type: ignore[override]
        if len(source) != len(target):
            raise ValueError("the model takes a row of the target for each row of the source")
        weighted = (source * torch.arange(1, source.shape[1] + 1)).sum(dim=1, keepdim=True)
        return super().forward(target + weighted)


def translate() -> Iterator[Case]:
    model = ToyTranslator(99)
    yield Case(Call(model, randint(1, VOCABULARY, (1, 3)), 2, 7))
    yield Case(Call(model, randint(1, VOCABULARY, (3, 4)), 5, 6), "with a batch above 1")
    yield Case(Call(model, randint(1, VOCABULARY, (2, 4)), 1, 1), "when length is 1")


ENCODER, CROSS = "13_encoder", "14_cross_attention"
EXERCISES = [
    Exercise(gptref.padding_mask, ENCODER, padding_mask),
    Exercise(
        gptref.EncoderAttention, ENCODER, encoder_attention, READY_MADE_ATTENTION, properties=ROWS
    ),
    Exercise(gptref.PositionWise, ENCODER, position_wise, properties=ROWS_AND_POSITIONS),
    Exercise(gptref.EncoderBlock, ENCODER, encoder_block, properties=ROWS),
    Exercise(gptref.BERT, ENCODER, bert, properties=ROWS),
    Exercise(gptref.fill_blanks, ENCODER, fill_blanks, gradients=False),
    Exercise(
        gptref.CrossAttention,
        CROSS,
        cross_attention,
        READY_MADE_ATTENTION,
        properties=ROWS_AND_POSITIONS,
    ),
    Exercise(gptref.DecoderBlock, CROSS, decoder_block, properties=CAUSAL),
    Exercise(gptref.SinusoidalEmbedding, CROSS, sinusoidal_embedding, properties=ROWS),
    Exercise(gptref.Translator, CROSS, translator, properties=ROWS),
    Exercise(gptref.translate, CROSS, translate, gradients=False),
]
