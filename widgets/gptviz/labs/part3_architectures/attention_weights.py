"""Finding the attention weights inside a learner's own BERT or translator, which returns none.

The layer's input is recorded with hooks, and the weights are worked out again from that.
"""

from torch import Tensor, nn

from gptcheck.watching import watching
from gptref import attention_scores, split_heads


def record_layer_outputs(model: nn.Module, names: list[str], *inputs: Tensor) -> list[Tensor]:
    """Run a model on its inputs, and return the last output of each of the named layers."""
    with watching(model, names) as calls:
        model(*inputs)
    latest = {call.name: call.output for call in calls}
    return [latest[name] for name in names]


def attention_weights(layer: nn.Module, n_heads: int, x: Tensor, memory: Tensor) -> Tensor:
    """Return a layer's weights (H, Tq, Tk) when x (1, Tq, D) reads memory (1, Tk, D), unmasked."""
    q = split_heads(layer.get_submodule("query")(x), n_heads)
    k = split_heads(layer.get_submodule("key")(memory), n_heads)
    return attention_scores(q, k).softmax(dim=-1)[0]
