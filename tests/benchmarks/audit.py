"""How long an audit of GPT-2 takes: `python tests/benchmarks/audit.py`.

With `--fingerprints`, it writes the numbers by which the audit knows GPT-2's published weights.
"""

import argparse
import json
import statistics
import time

import torch
import transformers

import gptref
from gptcheck import audit
from gptcheck.auditing.gpt2_weights import FINGERPRINTS, fingerprint

PUBLISHED = {
    "GPT-2": "gpt2",
    "DistilGPT2": "distilgpt2",
    "GPT-2 medium": "openai-community/gpt2-medium",
}
PEER_TOKENS = 1024


def write_fingerprints():
    models = []
    for title, name in PUBLISHED.items():
        model = gptref.load_model(name)
        lines = []
        for key, tensor in model.named_parameters():
            numbers = [float(f"{number:.5g}") for number in fingerprint(tensor.detach())]
            lines.append(f"{json.dumps(key)}: {json.dumps(numbers)}")
        tensors = ",\n".join(lines)
        models.append(
            f'"{title}": {{"width": {model.config.d_model}, "tensors": {{\n{tensors}\n}}}}'
        )
    FINGERPRINTS.write_text("{" + ",\n".join(models) + "}\n", "utf-8")


def median_seconds(action):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure():
    peer = transformers.GPT2LMHeadModel.from_pretrained("openai-community/gpt2")
    ids = torch.randint(50257, (1, PEER_TOKENS))
    with torch.no_grad():
        peer_seconds = median_seconds(lambda: peer(ids))
    print(f"transformers' forward pass on {PEER_TOKENS} tokens: {peer_seconds:.1f} s")
    for title, model in [("transformers'", peer), ("the course's", gptref.load_gpt2())]:
        verdict = audit(model).verdict
        seconds = median_seconds(lambda model=model: audit(model))
        ratio = seconds / peer_seconds
        print(f"audit of {title} GPT-2: {verdict}, {seconds:.1f} s, {ratio:.1f} times that pass")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fingerprints", action="store_true")
    if parser.parse_args().fingerprints:
        write_fingerprints()
    else:
        measure()
