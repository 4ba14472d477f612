"""A batched decoder, on llama-cpp-python's low-level interface."""

import ctypes
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import llama_cpp as lib
import numpy as np
from numpy.typing import NDArray

from .._common.errors import InputError
from .._common.progress import note
from .cores import free_cores
from .loading import REBUILD, errors, load, no_room, uses_gpu

MAX_SEQUENCES = 256  # llama.cpp's own ceiling
WIDEN_UP_TO_BYTES = 2 << 30
_TYPE_BF16 = 30  # of ggml_type
_NO_MEMORY = -2  # from llama_decode
_SMALLER = "a lower --context, a smaller model"


def _has_bfloat16() -> bool:
    return b"AVX512_BF16 = 1" in lib.llama_print_system_info()


class Entry(NamedTuple):
    """One token of a batch. Sequences that begin alike share their first entries."""

    token: int
    position: int
    sequences: list[int]
    output: bool


class Layout(NamedTuple):
    """The shape of the attention cache."""

    cells: int  # tokens, over all sequences
    step: int  # tokens in one pass through the layers
    sparse: bool  # most cells belong to other sequences, so attention should skip them


class Backend:
    """A GGUF's weights and one attention cache, which all sequences share."""

    def __init__(
        self, path: Path, threads: int | None, gpu_layers: int, widen: bool, gpu: int | None = None
    ) -> None:
        self._path = path
        self._on_gpu = uses_gpu(gpu_layers, gpu)
        if gpu_layers and not self._on_gpu and shutil.which("nvidia-smi"):
            note(
                "This machine has an NVIDIA driver, but llama-cpp-python sees no GPU. Rebuild it: "
                + REBUILD
            )
        self._threads = threads
        self._context: Any = None
        self._layout: Layout | None = None
        self._shared: Sequence[int] = ()
        self._model = load(path, gpu_layers=gpu_layers if self._on_gpu else 0, gpu=gpu)
        if kind := self._unforkable():
            self.close()
            raise InputError(
                f"{path} is {kind} model, whose cache cannot be forked for many texts. "
                "Use a decoder with attention in every layer, such as Llama 3."
            )
        if widen and not self._on_gpu:
            self._widen(path)
        self._width: int = lib.llama_vocab_n_tokens(lib.llama_model_get_vocab(self._model))
        self.tokens_decoded = 0

    def _unforkable(self) -> str:
        # A sliding window is no obstacle, because `_allocate` keeps its whole cache.
        if lib.llama_model_is_recurrent(self._model):
            return "a recurrent"
        if lib.llama_model_is_hybrid(self._model):
            return "a hybrid"
        if lib.llama_model_has_encoder(self._model):
            return "an encoder-decoder"
        return "a diffusion" if lib.llama_model_is_diffusion(self._model) else ""

    def _widen(self, path: Path) -> None:
        """Swap small Q8_0 weights for bfloat16 ones, where the CPU multiplies those faster."""
        size = lib.llama_model_size(self._model)
        if not (
            _has_bfloat16()
            and hasattr(os, "memfd_create")
            and lib.llama_model_ftype(self._model) == lib.LLAMA_FTYPE_MOSTLY_Q8_0
            and size <= WIDEN_UP_TO_BYTES
        ):
            return
        options = lib.llama_model_quantize_default_params()
        options.ftype, options.nthread = lib.LLAMA_FTYPE_MOSTLY_BF16, self._threads or free_cores()
        options.allow_requantize = options.pure = True
        # A file in memory: nothing is left behind by a kill.
        with open(os.memfd_create("weights"), "rb") as file:
            wide = f"/proc/self/fd/{file.fileno()}"
            self.close()
            if lib.llama_model_quantize(os.fsencode(path), wide.encode(), ctypes.byref(options)):
                raise InputError(f"{path}: {'; '.join(errors)}. Try again with --no-widen.")
            self._model = load(wide)

    def begin(self, shared: Sequence[int], layout: Layout) -> None:
        """Leave `shared` in sequence 0 and nothing else, decoding it only if it is new.

        The cells end up in the same places either way, so what follows cannot depend on what
        ran before.
        """
        if layout != self._layout:
            self._allocate(layout)
        if shared and shared == self._shared:
            lib.llama_memory_seq_keep(self._memory, 0)
            return
        self._shared = ()
        lib.llama_memory_clear(self._memory, False)
        self.decode([Entry(token, i, [0], False) for i, token in enumerate(shared)])
        self._shared = shared

    def _allocate(self, layout: Layout) -> None:
        self._free_context()
        options = lib.llama_context_default_params()
        options.n_ctx = layout.cells
        options.n_batch = options.n_ubatch = max(layout.step, MAX_SEQUENCES)
        options.n_seq_max = options.n_outputs_max = MAX_SEQUENCES
        options.kv_unified = options.swa_full = options.no_perf = True
        if not self._on_gpu:
            # On a CPU, plain matrix products beat flash attention unless most cells are masked.
            options.flash_attn_type = int(layout.sparse)
            options.offload_kqv = options.op_offload = False
            if not layout.sparse and _has_bfloat16():
                options.type_k = options.type_v = _TYPE_BF16
        errors.clear()
        self._context = lib.llama_init_from_model(self._model, options)
        if not self._context:
            raise no_room(f"a cache of {layout.cells:,} tokens", _SMALLER, self._on_gpu)
        self._memory: Any = lib.llama_get_memory(self._context)
        self._step: int = lib.llama_n_batch(self._context)
        self._batch = lib.llama_batch_init(self._step, 0, MAX_SEQUENCES)
        self._layout, self._shared = layout, ()

    def decode(self, entries: Sequence[Entry]) -> NDArray[np.float32]:
        """Run the entries; return (outputs, vocabulary) logits, valid until the next call."""
        if len(entries) <= self._step:
            return self._pass(entries)
        # Even parts: a short last one would read all the weights for a few tokens.
        count = -(-len(entries) // self._step)
        size = -(-len(entries) // count)
        parts = [self._pass(entries[i : i + size]).copy() for i in range(0, len(entries), size)]
        return np.concatenate(parts)

    def _pass(self, entries: Sequence[Entry]) -> NDArray[np.float32]:
        batch = self._batch
        batch.n_tokens = len(entries)
        tokens, positions, counts = batch.token, batch.pos, batch.n_seq_id
        members, wanted = batch.seq_id, batch.logits
        for i, (token, position, sequences, output) in enumerate(entries):
            tokens[i], positions[i], counts[i], wanted[i] = token, position, len(sequences), output
            row = members[i]
            for j, sequence in enumerate(sequences):
                row[j] = sequence
        threads = self._threads or free_cores()
        # Flash attention deals a lone token's sums out to the threads, which changes the rounding.
        alone = 1 if self._layout and self._layout.sparse else threads
        lib.llama_set_n_threads(self._context, alone, threads)
        errors.clear()
        status = lib.llama_decode(self._context, batch) if entries else 0
        if status == _NO_MEMORY:
            raise no_room(f"a batch of {len(entries):,} tokens", _SMALLER, self._on_gpu)
        if status:
            raise RuntimeError(f"llama_decode returned {status}: {'; '.join(errors)}")
        self.tokens_decoded += len(entries)
        shape = (sum(entry.output for entry in entries), self._width)
        if not shape[0]:
            return np.empty(shape, np.float32)
        logits = np.ctypeslib.as_array(lib.llama_get_logits(self._context), shape)
        if not np.isfinite(logits.max()):
            raise InputError(f"{self._path} gives scores that are not numbers. Get it again.")
        return logits

    def fork(self, sequence: int) -> None:
        """Let `sequence` attend to the shared tokens, without copying them."""
        lib.llama_memory_seq_cp(self._memory, 0, sequence, -1, -1)

    def drop(self, sequence: int) -> None:
        """Free the cells that only `sequence` holds."""
        lib.llama_memory_seq_rm(self._memory, sequence, -1, -1)

    def close(self) -> None:
        """Free the cache and the weights."""
        self._free_context()
        if self._model:
            lib.llama_model_free(self._model)
            self._model = None

    def _free_context(self) -> None:
        if self._context:
            lib.llama_batch_free(self._batch)
            lib.llama_free(self._context)
            self._context = self._layout = None
