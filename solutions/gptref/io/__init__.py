"""Reading and writing models: the hub, checkpoints, tokenizers and chat templates.

`hub` finds a model's files, and `checkpoints` reads them. `gpt2`, `bert` and `smollm` each fill one
of the course's models. In the other direction, `saving` writes what `model_folder` lays out.
"""
