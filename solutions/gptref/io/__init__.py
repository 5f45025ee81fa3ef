"""Reading and writing models: the hub, checkpoints, tokenizers and chat templates."""
