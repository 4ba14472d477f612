"""Which words of a caption are worth masking, for the price of about two passes of the encoder.

The guess only ranks. As a measure of what masking does, a gradient often has the wrong sign.
"""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np
import torch
from numpy.typing import NDArray

from .text import TextEncoder


def saliency(encoder: TextEncoder, text: str, rewordings: Sequence[str]) -> NDArray[np.float64]:
    """For each rewording of one stretch of the text, a number that is high if `p` may fall.

    It adds two signs, either of which alone misses words: how steeply the logit changes with the
    stretch's tokens, and how abnormal their own last states look to the head.
    """
    (tokens,) = encoder.tokenize([text])
    with torch.inference_mode(False), torch.enable_grad():
        ids = torch.tensor([tokens], device=encoder.eval().device)
        words = encoder.backbone.get_input_embeddings()(ids).detach().requires_grad_()
        real = torch.ones_like(ids, dtype=torch.bool)
        states = encoder.states(words, real)
        (gradient,) = torch.autograd.grad(encoder.head(encoder.pool(states, real)).sum(), words)
        own = encoder.head(states[0]).detach()
    signs = torch.stack([gradient[0].norm(dim=-1), own - own.mean()], dim=-1).cpu().double().numpy()

    # Uncut, so that the texts' ends line up.
    whole, *others = encoder.tokenizer([text, *rewordings], verbose=False)["input_ids"]
    sums = np.array([signs[_replaced(whole, other)].sum(axis=0) for other in others])
    return (sums / sums.std(axis=0).clip(min=1e-12)).sum(axis=1)


def _replaced(whole: Sequence[int], other: Sequence[int]) -> slice:
    """The tokens of `whole` between the start and the end that it shares with `other`."""
    start = _shared(whole, other)
    return slice(start, len(whole) - _shared(whole[start:][::-1], other[start:][::-1]))


def _shared(one: Sequence[int], other: Sequence[int]) -> int:
    return len([*takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))])
