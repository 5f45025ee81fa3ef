"""Loading the real BERT into the course's encoder."""

from functools import partial
from pathlib import Path

from gptref.config import GPTConfig
from gptref.encoder import BERT
from gptref.io.checkpoints import (
    StoredTensors,
    apply_renames,
    build_uninitialized,
    check_shapes,
    load_by_name,
    parameter_shapes,
    read_config,
)

# From parts of the published names to parts of our BERT's. They are replaced in this order.
BERT_RENAMES = {
    "bert.embeddings.word_embeddings": "embedding.token",
    "bert.embeddings.position_embeddings": "embedding.position",
    "bert.embeddings.LayerNorm": "embedding_norm",
    "bert.encoder.layer": "blocks",
    "attention.self": "attention",
    "attention.output.dense": "attention.out",
    "attention.output.LayerNorm": "norm1",
    "intermediate.dense": "feed_forward.expand",
    "output.dense": "feed_forward.project",
    "output.LayerNorm": "norm2",
    "cls.predictions.transform.dense": "transform",
    "cls.predictions.transform.LayerNorm": "final_norm",
    "cls.predictions.bias": "head.bias",
    "gamma": "scale",
    "beta": "shift",
}


def bert_config(model: str | Path = "bert") -> GPTConfig:
    """Return the sizes of the published BERT, from its config.json."""
    stored = read_config(model, "bert", "BERT")
    return GPTConfig(
        vocab_size=stored["vocab_size"],
        context_length=stored["max_position_embeddings"],
        d_model=stored["hidden_size"],
        n_heads=stored["num_attention_heads"],
        n_layers=stored["num_hidden_layers"],
        dropout=0.0,
        eps=stored["layer_norm_eps"],
    )


def load_bert(model: str | Path = "bert") -> BERT:
    """Return a BERT in eval mode, with the published weights. The first call downloads them."""
    bert = build_uninitialized(BERT, bert_config(model))
    tensors = StoredTensors(model, partial(apply_renames, renames=BERT_RENAMES))
    # What keeps its old name serves BERT's other task, which is about pairs of sentences.
    weights = {
        name: tensors[name].float() for name in tensors if not name.startswith(("bert.", "cls."))
    }
    shapes = {name: weight.shape for name, weight in weights.items()}
    check_shapes(model, shapes, parameter_shapes(bert))
    # Each token also gets a vector for "first sentence". It is the same at every position.
    first_sentence = tensors["bert.embeddings.token_type_embeddings.weight"][0]
    weights["embedding.position.weight"] += first_sentence
    load_by_name(bert, weights)
    return bert
