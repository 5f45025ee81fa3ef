"""LoRA on every linear layer of a decoder's blocks, for training at speed."""

from collections.abc import Mapping, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from gptref.config import GPTConfig, ModernConfig
from gptref.fast.batches import attend_in_rows
from gptref.fast.decoder import CachedDecoder
from gptref.fast.layers import FUSED, HEAD, Linear, layers_of
from gptref.fast.products import in_float32

Example = tuple[list[int], list[bool]]  # As `encode_chat` gives it.
SCALING = 2.0  # alpha / rank


class LoRAModel:
    """A frozen model with trainable `branches`. Its weights are never changed."""

    def __init__(
        self, config: GPTConfig | ModernConfig, tensors: Mapping[str, Tensor], rank: int
    ) -> None:
        self.config, self.tensors, self.rank = config, tensors, rank
        self.branches: dict[str, Tensor] = {}
        self.layers = layers_of(config, tensors, self._with_a_branch)

    def _with_a_branch(self, name: str, weight: Tensor, bias: Tensor | None) -> Linear:
        base = in_float32(name, weight, bias)
        if name == HEAD:
            return base
        inputs, outputs = weight.shape
        start = (2 * torch.rand(inputs, self.rank) - 1) / inputs**0.5  # As nn.Linear's.
        down = self.branches[f"{name}.down"] = start.to(weight).requires_grad_()
        up = self.branches[f"{name}.up"] = weight.new_zeros(self.rank, outputs).requires_grad_()
        return lambda x: base(x).addmm_(x @ down, up, alpha=SCALING)

    def summed_loss(self, examples: Sequence[Example]) -> tuple[Tensor, int]:
        """The sum of the losses of the tokens that are to be learned, and how many they are."""
        device, lengths = self.layers.table.device, [len(ids) - 1 for ids, _ in examples]
        inputs = torch.tensor([token for ids, _ in examples for token in ids[:-1]], device=device)
        targets = torch.tensor([token for ids, _ in examples for token in ids[1:]], device=device)
        counts = torch.tensor([flag for _, flags in examples for flag in flags[1:]], device=device)
        places = torch.cat([torch.arange(length, device=device) for length in lengths])
        attend = attend_in_rows(self.layers, lengths)
        stream = self.layers.stream(self.layers.table[inputs], places, attend)
        logits = self.layers.head(stream[counts])  # The head is the largest layer of all.
        return F.cross_entropy(logits, targets[counts], reduction="sum"), len(logits)

    def decoder(self) -> CachedDecoder:
        """For generating, with the branches as they are now."""
        return CachedDecoder(self.layers)

    @torch.no_grad()
    def merged(self) -> dict[str, Tensor]:
        """The tensors that it was given, in float32, with the branches folded in."""
        tensors = {name: tensor.to("cpu", torch.float32) for name, tensor in self.tensors.items()}
        for name in (n.removesuffix(".up") for n in self.branches if n.endswith(".up")):
            change = (SCALING * self.branches[f"{name}.down"] @ self.branches[f"{name}.up"]).cpu()
            if isinstance(self.config, GPTConfig):
                tensors[f"{name}.weight"] = change.add_(tensors[f"{name}.weight"])
                continue
            _, block, fused = name.split(".", 2)
            parts = [f"blocks.{block}.{part}.weight" for part in FUSED[fused]]
            for part, own in zip(
                parts, change.T.split([len(tensors[p]) for p in parts]), strict=True
            ):
                tensors[part] = tensors[part] + own
        return tensors
