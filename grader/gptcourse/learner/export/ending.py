"""The code that is copied to the end of an exported file.

There, the names that are imported here from gptref stand for the learner's own answers.
"""

import argparse
import io
import sys

import torch

from gptref import (
    GPT,
    CourseError,
    decode_stream,
    encode_prompt,
    gpt2_config,
    gpt2_tensors,
    gpt2_tokenizer,
    load_gpt2_weights,
    stream_ids,
)


def load_my_gpt(model: str = "gpt2") -> GPT:
    """This file's GPT in eval mode, with the weights of a published GPT-2 or of a folder."""
    gpt = GPT(gpt2_config(model)).eval()
    load_gpt2_weights(gpt, gpt2_tensors(model))
    return gpt


def main() -> None:
    parser = argparse.ArgumentParser(description="Continue a prompt with my own GPT-2.")
    parser.add_argument("prompt", nargs="?", default="Data visualization empowers users to")
    parser.add_argument("--model", default="gpt2", help="a GPT-2's name, hub id or folder")
    parser.add_argument("--max-new-tokens", type=int, default=20)
    parser.add_argument("--temperature", type=float, default=0.8, help="0 is greedy")
    parser.add_argument("--seed", type=int, default=torch.seed(), help="makes the draws repeatable")
    options = parser.parse_args()
    if not options.temperature >= 0:
        parser.error("the temperature must be 0 or more")
    try:
        gpt = load_my_gpt(options.model)
        tokenizer = gpt2_tokenizer(options.model)
    except CourseError as error:
        sys.exit(str(error))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal may not know every character. A file or a pipe gets them all, in UTF-8.
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="replace")
    torch.manual_seed(options.seed)
    new_ids = stream_ids(
        gpt,
        encode_prompt(tokenizer, options.prompt),
        options.max_new_tokens,
        gpt2_config(options.model).context_length,
        tokenizer.eot_token,
        temperature=options.temperature,
    )
    print(options.prompt, end="")
    for text in decode_stream(tokenizer, new_ids):
        print(text, end="", flush=True)
    print()
