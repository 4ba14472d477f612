"""This process among those that `torchrun` started, or alone."""

import atexit
import os
from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Any, TypeVar

import torch
from torch import nn

from ..models.precision import choose_device

T = TypeVar("T")


class Workers:
    """Each process keeps its own share of the data, and they average their gradients."""

    def __init__(self, device: str | None = None) -> None:
        self.device, self.rank, self.count = choose_device(device), 0, 1
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            # Its default arguments hold the group that exists when it is first imported, which an
            # optimizer would do later. The group's threads could then never be ended.
            import_module("torch.distributed.nn.functional")
            from accelerate import PartialState

            joined = torch.distributed.is_initialized()
            state = PartialState(cpu=self.device.type == "cpu")
            if not joined:
                # A communication thread that outlives the interpreter aborts the process. The group
                # lasts until then, since a program may fit many times.
                atexit.register(state.destroy_process_group)
            self.device = torch.device("cpu") if self.device.type == "cpu" else state.device
            self.rank, self.count = state.process_index, state.num_processes

    @property
    def leads(self) -> bool:
        """Whether this is the one process that reports, and reads and writes checkpoints."""
        return self.rank == 0

    def wait(self) -> None:
        """Return once every process has come this far."""
        if self.count > 1:
            torch.distributed.barrier()

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """This process's part of the items."""
        return items[self.rank :: self.count]

    def gather(self, items: list[T]) -> list[T]:
        """Every process's items, joined."""
        if self.count == 1:
            return items
        from accelerate.utils import gather_object

        return gather_object(items)

    def from_leader(self, value: Any) -> Any:
        """The leader's value. Nodes need share no file system."""
        if self.count == 1:
            return value
        from accelerate.utils import broadcast_object_list

        return broadcast_object_list([value])[0]

    def average(self, loss: torch.Tensor, parameters: Iterable[nn.Parameter]) -> torch.Tensor:
        """Replace the gradients by their mean over processes, and return the mean loss."""
        if self.count == 1:
            return loss
        from accelerate.utils import reduce

        tensors = [loss.clone(), *(p.grad for p in parameters if p.grad is not None)]
        # accelerate's own mean is only a sum between CPU processes, in some versions.
        total = reduce(torch.cat([tensor.flatten() for tensor in tensors]), "sum") / self.count
        for tensor, mean in zip(tensors, total.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(mean.view_as(tensor))
        return tensors[0]
