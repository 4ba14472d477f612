"""The text encoder: a sentence's vector, and its probability `p` of showing an anomaly."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from .kernels import use_fast_kernels
from .precision import mixed_precision
from .pretrained import loading, pretrained, quietly

# What one more pass through the encoder costs, counted in padding tokens. A GPU spends its time
# launching kernels, and a CPU on the tokens themselves.
PASS_COST = {"cpu": 64, "cuda": 16_384}
TOKENS_AT_ONCE = {"cpu": 2048, "cuda": 32_768}

Embed = Callable[[Sequence[str]], tuple[Tensor, Tensor]]  # texts to vectors and probabilities


class TextEncoder(nn.Module):
    """Any encoder that `transformers` loads, then pooling and a 2-layer MLP."""

    def __init__(self, backbone: Any, tokenizer: Any, pooling: str) -> None:
        super().__init__()
        self.backbone, self.tokenizer, self.pooling = backbone, tokenizer, pooling
        self.width: int = backbone.config.hidden_size
        # RoBERTa's family keeps two of its positions for padding.
        positions = getattr(backbone.config, "max_position_embeddings", 514) - 2
        self.most_tokens: int = min(tokenizer.model_max_length, positions)
        self.head = nn.Sequential(
            nn.Linear(self.width, 128), nn.ReLU(), nn.Linear(128, 1), nn.Flatten(-2)
        )
        use_fast_kernels(self)

    @classmethod
    def pretrained(cls, name: str | Path, pooling: str = "mean") -> "TextEncoder":
        """Load a model from the Hub or a folder, with a fresh MLP. Only safetensors are read."""
        from transformers import AutoModel, AutoTokenizer

        remedy = "Name a text encoder on the Hub, or a folder, whose weights are in safetensors."
        with loading(name, remedy):
            tokenizer = pretrained(AutoTokenizer, name)
            backbone = pretrained(AutoModel, name, use_safetensors=True, dtype=torch.float32)
        return cls(backbone, tokenizer, pooling)

    @classmethod
    def load(cls, folder: Path, pooling: str) -> "TextEncoder":
        """Load what `save` wrote."""
        encoder = cls.pretrained(folder, pooling)
        encoder.head.load_state_dict(load_file(folder / "head.safetensors"))
        return encoder.eval()

    def save(self, folder: Path) -> None:
        """Write a folder that `transformers` also loads."""
        with quietly():
            self.backbone.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
        save_file(self.head.state_dict(), folder / "head.safetensors")

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def mask_token(self) -> str:
        """What stands in for a masked word: nothing, if the tokenizer has no such token."""
        return self.tokenizer.mask_token or ""

    def train_only(self, layers: int) -> None:
        """Freeze all of the backbone but its top `layers`, unless it has no more than that."""
        stacks = [part for part in self.backbone.modules() if isinstance(part, nn.ModuleList)]
        stack = max(stacks, key=len, default=nn.ModuleList())
        self.backbone.requires_grad_(layers >= len(stack))
        stack[max(len(stack) - layers, 0) :].requires_grad_(True)

    def tokenize(self, texts: Sequence[str]) -> list[list[int]]:
        """Token ids, without padding, cut at the most that the encoder takes."""
        if not texts:
            return []
        return self.tokenizer(
            list(texts),
            truncation=True,
            max_length=self.most_tokens,
            return_attention_mask=False,
            return_token_type_ids=False,
        )["input_ids"]

    def forward(self, tokens: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        """Map N tokenized texts to vectors (N, width) and logits (N,).

        Texts of like length pass together, so a random batch wastes little on padding and still
        has the gradient of the whole.
        """
        device = self.device
        order = sorted(range(len(tokens)), key=lambda i: -len(tokens[i]))
        lengths = [len(tokens[i]) for i in order]
        groups = list(_like_lengths(lengths, PASS_COST.get(device.type, PASS_COST["cuda"])))
        padded = [
            pad_sequence([torch.tensor(tokens[i]) for i in order[group]], batch_first=True)
            for group in groups
        ]
        # One look-up for all groups: each look-up's gradient is as large as the vocabulary.
        ids = torch.cat([group.flatten() for group in padded]).to(device)
        words = self.backbone.get_input_embeddings()(ids).split([p.numel() for p in padded])

        pooled = []
        for group, ids, embedded in zip(groups, padded, words, strict=True):
            real = (torch.arange(ids.shape[1]) < torch.tensor(lengths[group])[:, None]).to(device)
            pooled.append(self.pool(self.states(embedded.unflatten(0, ids.shape), real), real))
        vectors = torch.cat(pooled)[torch.tensor(order).argsort()]
        with torch.autocast(device.type, enabled=False):
            return vectors, self.head(vectors)

    def states(self, words: Tensor, real: Tensor) -> Tensor:
        """From tokens' embeddings (N, L, width) to their last states. Padding is not `real`."""
        output = self.backbone(inputs_embeds=words, attention_mask=real.long())
        return output.last_hidden_state.float()

    def pool(self, states: Tensor, real: Tensor) -> Tensor:
        """From last states to the texts' vectors, (N, width)."""
        if self.pooling == "first":
            return states[:, 0]
        return (states * real[..., None]).sum(1) / real.sum(1, keepdim=True)

    @torch.no_grad()
    def embed(self, texts: Sequence[str], *, mixed: bool = False) -> tuple[Tensor, Tensor]:
        """Return vectors (N, width) and probabilities (N,), on the CPU. Equal texts pass once."""
        places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        tokens = self.tokenize(list(places))
        vectors, logits = torch.empty(len(tokens), self.width), torch.empty(len(tokens))
        order = sorted(range(len(tokens)), key=lambda i: -len(tokens[i]))
        budget = TOKENS_AT_ONCE.get(self.device.type, TOKENS_AT_ONCE["cuda"])
        self.eval()
        start = 0
        with mixed_precision(self.device, mixed):
            while start < len(order):
                batch = order[start : start + max(budget // len(tokens[order[start]]), 1)]
                vectors[batch], logits[batch] = (t.cpu() for t in self([tokens[i] for i in batch]))
                start += len(batch)
        wanted = [places[text] for text in texts]
        return vectors[wanted], logits[wanted].sigmoid()


def _like_lengths(lengths: Sequence[int], pass_cost: int) -> Iterator[slice]:
    """Cut falling lengths wherever a group's padding has come to cost as much as a new pass."""
    start = padding = 0
    for place, length in enumerate(chain(lengths, [None])):
        if length is None or (padding := padding + lengths[start] - length) > pass_cost:
            yield slice(start, place)
            start, padding = place, 0
