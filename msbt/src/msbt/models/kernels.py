"""A linear map and a dropout that give torch's results, but faster in float32 on a CPU.

Torch sends float32 products to MKL, which does not use AVX-512 on AMD processors, while the
oneDNN that ships in the same wheel does. Its dropout draws one random number at a time. On a GPU,
under autocast and while a graph is traced, torch's own operators run instead.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import FunctionCtx

# Multiplications below which oneDNN's cost for each call outweighs its speed.
SMALLEST_PRODUCT = 2**20

_HAS_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability() == "AVX512"
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
)


def is_eager_cpu(x: Tensor) -> bool:
    """Whether `x` is an ordinary float32 CPU tensor whose operations run as they are called."""
    return (
        not torch.compiler.is_compiling()
        and type(x) is Tensor
        and x.is_cpu
        and x.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and not torch.jit.is_tracing()
        # Neither torch.func nor a FLOP counter knows oneDNN's operator.
        and not torch._C._are_functorch_transforms_active()
        and not torch._C._len_torch_dispatch_stack()
    )


def uses_onednn(x: Tensor) -> bool:
    """Whether products with `x` may go to oneDNN. `torch.backends.mkldnn.enabled` turns it off."""
    return _HAS_ONEDNN and is_eager_cpu(x) and bool(torch.backends.mkldnn.enabled)


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear` through oneDNN, without gradients. Check `uses_onednn` first."""
    if not (weight.is_contiguous() or weight.T.is_contiguous()):
        weight = weight.contiguous()  # any other layout falls to a very slow reference kernel
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, by the faster way."""
    if not uses_onednn(x) or x.numel() * weight.shape[0] < SMALLEST_PRODUCT:
        return F.linear(x, weight, bias)
    if torch.is_grad_enabled():
        return _Product.apply(x, weight, bias)
    return product(x, weight, bias)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: FunctionCtx, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        # Detached, because oneDNN returns a view, and a Function's view cannot be changed in place.
        return product(x, weight, bias).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        wants_x, wants_weight, wants_bias = ctx.needs_input_grad
        grad = grad.contiguous()
        grads, rows = grad.reshape(-1, grad.shape[-1]), x.reshape(-1, x.shape[-1])
        weight_grad = None
        if wants_weight and grads.shape[1] <= rows.shape[1]:
            weight_grad = linear(grads.T, rows.T)
        elif wants_weight:  # the first operand is copied to transpose it, so it is the narrower
            weight_grad = linear(rows.T, grads.T).T.contiguous()
        return (
            linear(grad, weight.T) if wants_x else None,
            weight_grad,
            grads.sum(dim=0) if wants_bias else None,
        )


def survivors(shape: torch.Size, rate: float) -> tuple[Tensor, float]:
    """Draw a dropout mask of ones and zeros, and give the scale that keeps the mean.

    Each 64-bit draw decides four values, so the rate is rounded to a multiple of 1/65,536.
    """
    count, dropped = shape.numel(), round(rate * 2**16)
    draws = torch.empty(-(-count // 4), dtype=torch.int64).random_(-(2**63), None)
    mask = draws.view(torch.int16)[:count].view(shape).float().ge_(dropped - 2**15)
    return mask, 2**16 / max(2**16 - dropped, 1)


def dropout(x: Tensor, rate: float) -> Tensor:
    """`F.dropout` while training, by the faster way."""
    if rate == 0:
        return x
    return _Dropout.apply(x, rate) if is_eager_cpu(x) else F.dropout(x, rate)


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float) -> Tensor:
        mask, ctx.scale = survivors(x.shape, rate)
        ctx.save_for_backward(mask.to(torch.int8))
        return mask.mul_(ctx.scale).mul_(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.saved_tensors[0].float().mul_(ctx.scale).mul_(grad), None


class Linear(nn.Linear):
    """`nn.Linear`, by the faster way."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class Dropout(nn.Dropout):
    """`nn.Dropout`, by the faster way."""

    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p) if self.training else input


def use_fast_kernels(model: nn.Module) -> None:
    """Switch every `nn.Linear` and `nn.Dropout` of a model to these. No weight is renamed."""
    faster: dict[type, type] = {nn.Linear: Linear, nn.Dropout: Dropout}
    for module in model.modules():
        if type(module) in faster:
            module.__class__ = faster[type(module)]
