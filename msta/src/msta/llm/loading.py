"""Load a GGUF onto the chosen device, and say why when llama.cpp cannot."""

import ctypes
import os
import re
from collections import deque
from pathlib import Path
from typing import Any

import llama_cpp as lib

from .._common.errors import InputError

REBUILD = (
    "CMAKE_ARGS=-DGGML_CUDA=on pip install --force-reinstall --no-deps --no-cache-dir "
    "llama-cpp-python"
)
_LOG_ERROR = 4  # GGML_LOG_LEVEL_ERROR
_NO_MEMORY = re.compile(r"(?:unable|failed) to allocate|out of memory|bad_alloc")

errors: deque[str] = deque(maxlen=8)  # llama.cpp tells a failure's cause only to its log


@lib.llama_log_callback
def _keep_errors(level: int, text: bytes, _: Any) -> None:
    if level == _LOG_ERROR:
        errors.append(text.decode(errors="replace").strip())


def _start() -> None:
    lib.llama_log_set(_keep_errors, ctypes.c_void_p(0))
    lib.llama_backend_init()


def uses_gpu(gpu_layers: int, gpu: int | None = None) -> bool:
    """Say whether any layer would run on a GPU. If `gpu` names one, there must be one."""
    _start()
    found = gpu_layers != 0 and bool(lib.llama_supports_gpu_offload())
    if gpu is not None and not found:
        raise InputError(
            f"llama-cpp-python sees no GPU. Use --device cpu, or build it for CUDA: {REBUILD}"
        )
    return found


def load(
    path: str | Path, *, gpu_layers: int = 0, gpu: int | None = None, vocabulary_only: bool = False
) -> Any:
    """Load a model, with `gpu_layers` on the GPU numbered `gpu`, or else spread over all."""
    _start()
    options = lib.llama_model_default_params()
    options.n_gpu_layers, options.vocab_only = gpu_layers, vocabulary_only
    if gpu is not None or not gpu_layers:
        # With no layers there, llama.cpp still takes memory on every GPU, unless it is told -1.
        options.split_mode = lib.LLAMA_SPLIT_MODE_NONE
        options.main_gpu = -1 if gpu is None else gpu
    errors.clear()
    if model := lib.llama_model_load_from_file(os.fsencode(path), options):
        return model
    cause = errors[0] if errors else "no cause"
    if "main_gpu" in cause:
        raise InputError(f"There is no GPU {gpu} ({cause}). Choose another --device.")
    # A damaged header, too, can ask for more memory than there is: the tokenizer loads first.
    if not vocabulary_only and any(map(_NO_MEMORY.search, errors)):
        raise no_room(f"the weights of {path}", "a smaller model or quantisation", gpu_layers != 0)
    raise InputError(
        f"{path}: llama.cpp cannot load this model ({cause}). "
        "If the file is cut off or a part is missing, download it again."
    )


def no_room(what: str, smaller: str, on_gpu: bool) -> InputError:
    """Explain that memory ran out, with llama.cpp's own words."""
    others = "fewer --gpu-layers or another --device" if on_gpu else "a machine with more memory"
    return InputError(
        f"Out of memory for {what} ({'; '.join(errors)}). Use {smaller}, {others}. "
        "The answers so far are saved."
    )
