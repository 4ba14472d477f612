"""A GGUF's tokenizer, which keeps users' text apart from the model's own tokens."""

import ctypes
import re
from pathlib import Path
from typing import Any

import llama_cpp as lib

from .loading import load


class Vocabulary:
    """A GGUF's tokenizer and metadata, without its weights."""

    def __init__(self, path: Path) -> None:
        self._model = load(path, vocabulary_only=True)
        self._vocabulary: Any = lib.llama_model_get_vocab(self._model)
        self.start_token: int = lib.llama_vocab_bos(self._vocabulary)
        self.end_token: int = lib.llama_vocab_eos(self._vocabulary)
        self.wants_start_token: bool = lib.llama_vocab_get_add_bos(self._vocabulary)
        self.chat_template = (lib.llama_model_chat_template(self._model, None) or b"").decode()
        length = self.metadata(self.metadata("general.architecture") + ".context_length")
        self.trained_length = int(length or 0)

    def metadata(self, key: str) -> str:
        """Return one short value of the file's header, or "" if it has none."""
        buffer = ctypes.create_string_buffer(256)
        lib.llama_model_meta_val_str(self._model, key.encode(), buffer, len(buffer))
        return buffer.value.decode(errors="replace")

    def tokenize(self, text: str, *, control: bool = False) -> list[int]:
        """Split `text`. Unless `control`, a spelt-out control token stays plain text."""
        tokens = self._tokens(text, control)
        if control or "<" not in text:
            return tokens
        # llama.cpp finds markers in any text, so each is cut in two, after its `<`.
        markers = {self.piece(token)[1:].decode() for token in tokens if self._is_marker(token)}
        if not markers:
            return tokens
        parts = re.split(f"(?<=<)(?={'|'.join(map(re.escape, markers))})", text)
        return [token for part in parts for token in self._tokens(part, False)]

    def _tokens(self, text: str, control: bool) -> list[int]:
        data = text.encode(errors="replace")
        room = 3 * len(data) + 4  # SentencePiece may spell one space as three bytes
        tokens = (lib.llama_token * room)()
        count = lib.llama_tokenize(self._vocabulary, data, len(data), tokens, room, False, control)
        return list(tokens[:count])

    def piece(self, token: int, *, control: bool = False) -> bytes:
        """Return a token's bytes. Unless `control`, a control token has none."""
        buffer = ctypes.create_string_buffer(1024)
        size = lib.llama_token_to_piece(self._vocabulary, token, buffer, len(buffer), 0, control)
        return buffer.raw[:size]

    def is_control(self, token: int) -> bool:
        """Say whether a token gives a chat its structure, so that only a template may hold it."""
        return not self.piece(token) or self._is_marker(token)

    def _is_marker(self, token: int) -> bool:
        """Whether it is a control token that llama.cpp prints, such as gpt-oss's `<|start|>`."""
        added = self._has(token, lib.LLAMA_TOKEN_ATTR_USER_DEFINED)
        return added and self.piece(token).startswith(b"<")

    def swallows_space(self, token: int) -> bool:
        """Say whether the tokenizer drops the white space after `token`, as Phi-3's does."""
        return self._has(token, lib.LLAMA_TOKEN_ATTR_RSTRIP)

    def _has(self, token: int, attribute: int) -> bool:
        return bool(lib.llama_vocab_get_attr(self._vocabulary, token) & attribute)

    def ends_turn(self, token: int) -> bool:
        """Say whether the model stops at `token`, as Llama 3 does at `<|eot_id|>`."""
        return bool(lib.llama_vocab_is_eog(self._vocabulary, token))

    def close(self) -> None:
        """Free the tokenizer."""
        if self._model:
            lib.llama_model_free(self._model)
            self._model = None
