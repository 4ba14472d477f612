"""A filled prompt as a chat's messages, and the server's reply as odds or a sentence."""

import math
import re
from typing import Any

from .._common.errors import InputError
from ..sentences import ends_sentence
from ..texts import REPLY

Messages = list[dict[str, str]]

# A server takes a control token, such as <|eot_id|> or [INST], for one wherever it is spelt.
_CONTROL = re.compile(r"<(?=[^\s<>]+>)|\[(?=/?[A-Za-z_]+\])")


def _message(role: str, text: str) -> dict[str, str]:
    return {"role": role, "content": _CONTROL.sub(r"\g<0> ", text.strip())}


def begun(prompt: str) -> Messages:
    """Return the user's turn and the reply's beginning, as a model on this machine gets them."""
    asked, _, replied = prompt.partition(REPLY)
    return [_message("user", asked), _message("assistant", replied)][: 2 if replied else 1]


def in_turns(prompt: str) -> Messages:
    """Make each example an exchange of its own, for a server that will not continue a reply.

    A prompt ends with a cue, such as "Type:". What follows an earlier cue is an example's answer.
    """
    asked, _, replied = prompt.partition(REPLY)
    *lines, cue = replied.split("\n")
    messages, pending = [], [asked, ""]
    for line in lines:
        if cue and line.startswith(cue):
            messages += [_message("user", "\n".join([*pending, cue]))]
            messages += [_message("assistant", line.removeprefix(cue))]
            pending = []
        else:
            pending.append(line)
    return [*messages, _message("user", "\n".join([*pending, cue]))]


def read_odds(answers: tuple[str, str], _: Messages, reply: Any) -> float | None:
    """Return the log-odds of the first answer against the second, or None if neither is listed."""
    choice = reply["choices"][0]
    if not choice.get("logprobs") and (choice["message"]["content"] or "").strip():
        raise InputError(
            "The server gives no log-probabilities, which scores are read from. Use llama-server, "
            "vLLM, or Ollama 0.12.11 or later."
        )
    places = (choice.get("logprobs") or {}).get("content") or []
    if not places:
        return None
    place = places[1] if len(places) > 1 and places[0]["token"] == " " else places[0]
    top = [(str(t["token"]).strip().lower(), float(t["logprob"])) for t in place["top_logprobs"]]
    top = [(token, math.exp(log)) for token, log in top if -700 < log <= 1]
    yes, no = (sum(p for token, p in top if _begins(answer, token)) for answer in answers)
    # An answer that is not listed is no likelier than the last one that is.
    least = min(p for _, p in top)
    return math.log(yes or least) - math.log(no or least) if yes or no else None


def _begins(answer: str, token: str) -> bool:
    """A letter or two, such as "I" or "in", more likely begin something else."""
    telling = len(token) > 2 or token[:1].isdigit()
    return token == answer.lower() or (telling and answer.lower().startswith(token))


def read_sentence(messages: Messages, reply: Any) -> tuple[str, bool]:
    """Return the reply's first sentence, and whether that is over."""
    choice = reply["choices"][0]
    text = choice["message"]["content"] or ""
    if messages[-1]["role"] == "assistant":  # llama-server repeats the beginning that it was given
        text = text.removeprefix(messages[-1]["content"])
    line, broke, _ = text.lstrip().partition("\n")
    for end in range(1, len(line) + 1):
        if ends_sentence(line[:end]) and line[end : end + 1] not in ('"', "'", ")"):
            return line[:end], True
    return line.strip(), bool(broke) or choice["finish_reason"] == "stop"
