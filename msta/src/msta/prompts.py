"""Prompts are Jinja templates in text files. Users' text enters them as values, never as source."""

import hashlib
import re
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ._common.errors import InputError
from .texts import REPLY, SLOT

_ENVIRONMENT = ImmutableSandboxedEnvironment(undefined=jinja2.StrictUndefined, trim_blocks=True)


@dataclass(frozen=True)
class Prompt:
    """A template and the name of its file."""

    name: str
    text: str
    built_in: bool = False

    def render(self, slot: str | None = None, **values: Any) -> str:
        """Fill the template, leaving marks where `{{ reply }}` and the field `slot` stood."""
        text = str(self._module(values | ({slot: SLOT} if slot else {})))
        if slot and text.count(SLOT) != 1:
            raise InputError(f"{self.name}: the prompt must hold {{{{ {slot} }}}} exactly once.")
        if text.count(REPLY) > 1:
            raise InputError(f"{self.name}: the prompt may hold {{{{ reply }}}} only once.")
        text = re.sub(rf"\s*{REPLY}\s*", REPLY, text.strip())
        return text if REPLY in text else text + REPLY

    def answers(self, **values: Any) -> tuple[str, str]:
        """Return the words that a stage II prompt expects for abnormal and for normal."""
        module = self._module(values | {"examples": [], "caption": ""})
        return str(getattr(module, "abnormal", "1.0")), str(getattr(module, "normal", "0.0"))

    def _module(self, values: dict[str, Any]) -> Any:
        try:
            return _ENVIRONMENT.from_string(self.text).make_module(values | {"reply": REPLY})
        except (jinja2.TemplateError, ArithmeticError, LookupError, TypeError, ValueError) as error:
            line = f", line {error.lineno}" if hasattr(error, "lineno") else ""
            cause = getattr(error, "message", error)
            raise InputError(
                f"{self.name}{line}: {cause}. A prompt is a Jinja template; this stage gives it "
                f"{', '.join(values)} and reply."
            ) from None

    def describe(self) -> dict[str, str]:
        """Return what a record's `source` says of the prompt: enough to get its text back."""
        if self.built_in:
            return {
                "name": self.name,
                "sha256": hashlib.sha256(self.text.encode()).hexdigest()[:12],
            }
        return {"name": self.name, "text": self.text}


def built_in_prompt(name: str) -> Prompt:
    """Load one of the prompts that ship with msta, such as `label.txt` or `paper/label.txt`."""
    file = files(__package__) / "_prompts" / name
    if not re.fullmatch(r"(\w+/)?\w+\.txt", name) or not file.is_file():
        raise InputError(f"This msta has no built-in prompt {name!r}. Run the stage again.")
    return Prompt(name, file.read_text(encoding="utf-8"), built_in=True)


def load_prompt(stage: str, preset: str, path: str | Path | None) -> Prompt:
    """Load a user's prompt file, or else the preset's own."""
    if path is None:
        return built_in_prompt(f"{stage}.txt" if preset == "default" else f"{preset}/{stage}.txt")
    try:
        return Prompt(Path(path).name, Path(path).read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8. Save the prompt as UTF-8.") from None


def described_prompt(description: dict[str, str]) -> Prompt:
    """Undo `Prompt.describe`."""
    if "text" in description:
        return Prompt(description["name"], description["text"])
    return built_in_prompt(description["name"])
