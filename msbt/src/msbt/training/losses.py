"""The detectors' losses, from one label a video and, if there are any, its captions' scores."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..models.detector import Output, top_rows
from ..settings import Settings
from .samples import Batch

FAINT = 0.02  # caption scores well under this teach nothing

# TEVAD's constants
MARGIN, MAGNITUDE, SPARSITY, SMOOTHNESS = 100.0, 1e-4, 8e-3, 8e-4


def detector_loss(output: Output, batch: Batch, settings: Settings, *, taught: bool) -> Tensor:
    """The loss of a batch, summed over the detector's paths."""
    mask = (
        torch.ones_like(batch.text_scores, dtype=torch.bool) if batch.mask is None else batch.mask
    )
    if output.fused is not None:
        loss = tevad_loss(output.logits[0], output.fused, batch.labels, mask, settings)
    else:
        loss = video_loss(
            output.logits, top_rows(output.logits, mask, settings.training.top_k), batch.labels
        )
    if taught:
        targets = batch.text_scores * batch.labels[:, None] * mask
        loss = loss + settings.training.teaching * teaching_loss(output, targets, mask)
    return loss


def video_loss(logits: Tensor, chosen: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy between a video's label and its rows' mean score, weighted by `chosen`.

    It is worked out in logarithms, so that a confident mistake still has a gradient.
    """
    right = F.logsigmoid(logits * (2 * labels[:, None] - 1))
    return -(right + chosen.log()).logsumexp(dim=-1).mean(dim=-1).sum()


def teaching_loss(output: Output, targets: Tensor, mask: Tensor) -> Tensor:
    """Caption scores (B, T) as targets: for each row, and for where in its video an event lies."""
    # Every abnormal video holds an event, so its best caption is taken to tell of it.
    targets = targets / (targets.amax(dim=-1, keepdim=True) + FAINT)
    each = F.binary_cross_entropy_with_logits(
        output.logits, targets.expand_as(output.logits), reduction="none"
    )
    loss = ((each * mask).sum(dim=-1) / mask.sum(dim=-1)).mean(dim=-1).sum()
    if output.places is not None:
        shares = targets / (targets.sum(dim=-1, keepdim=True) + 1e-6)  # all 0 in a normal video
        guesses = output.places.masked_fill(~mask, -1e4).log_softmax(dim=-1)
        loss = loss - (shares * guesses).sum(dim=-1).mean(dim=-1).sum()
    return 2 * loss  # half of the videos are abnormal


def tevad_loss(
    logits: Tensor, fused: Tensor, labels: Tensor, mask: Tensor, settings: Settings
) -> Tensor:
    """TEVAD's loss, on each video's rows of largest magnitude.

    The n-th abnormal video is compared with the n-th normal one.
    """
    # Only training takes gradients, and only training hides rows from the choice.
    magnitudes = F.dropout(fused.norm(dim=-1), settings.network.head_dropout, fused.requires_grad)
    chosen = top_rows(magnitudes, mask, settings.training.top_k)
    loss = video_loss(logits, chosen, labels)

    abnormal = labels == 1
    size = torch.einsum("bt,btf->bf", chosen, fused).norm(dim=-1)
    pairs = int(min(abnormal.sum(), (~abnormal).sum()))
    if pairs:
        gaps = (MARGIN - size[abnormal][:pairs]).abs() + size[~abnormal][:pairs]
        loss = loss + MAGNITUDE * gaps.square().mean()

    scores, real = (logits.sigmoid() * mask)[abnormal], mask[abnormal]
    steps = scores.diff(dim=-1) * real[:, 1:]
    return loss + SPARSITY * scores.norm() + SMOOTHNESS * steps.square().sum()
