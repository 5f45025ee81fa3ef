"""The real BERT, in the course's encoder."""

from pathlib import Path

from gptref.config import GPTConfig
from gptref.encoder import BERT
from gptref.io.checkpoints import (
    build_uninitialized,
    check_fit,
    load_by_name,
    renamed,
    shapes_of,
    stored_config,
    stored_tensors,
)

NAMES = {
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
    """The sizes of the published BERT."""
    stored = stored_config(model, "bert", "BERT")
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
    """A BERT in eval mode, with the weights of bert-base-uncased."""
    bert = build_uninitialized(BERT, bert_config(model))
    tensors = renamed(stored_tensors(model), NAMES)
    # What keeps its old name serves BERT's other task, which is about pairs of sentences.
    weights = {name: t for name, t in tensors.items() if not name.startswith(("bert.", "cls."))}
    check_fit(model, weights, shapes_of(bert))
    # Each token also gets a vector for "first sentence". It is the same at every position.
    first_sentence = tensors["bert.embeddings.token_type_embeddings.weight"][0]
    weights["embedding.position.weight"] += first_sentence
    load_by_name(bert, weights)
    return bert
