"""Requests to an OpenAI-compatible server. Every failure is one message, without the key."""

import json
import os
import re
import time
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx2

from .._common.errors import InputError, suggest
from ..settings import KEY_VARIABLE

try:
    import openai
except ImportError:
    raise InputError(
        "--server needs the `server` extra. In the checkout, run: pip install './msta[server]'"
    ) from None

T = TypeVar("T")

RETRIES = 5  # of a time-out, a lost connection, 408, 409, 429 and 5xx, heeding Retry-After
READINGS = 3  # times that a request is sent if its reply is broken
TICK_SECONDS = 1.05  # enough for a time in whole seconds to change
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1|0\.0\.0\.0")
_HEADERS = re.compile(r"host|accept(-encoding)?|content-(type|length)|x-stainless-raw-response")
_MOVED = "Redirects are not followed: give the final URL."
_RESUME = "The answers so far are saved."


class Refused(InputError):
    """The server does not take the request as it is written."""


class Client:
    """One server. Threads may share it."""

    def __init__(self, url: str, timeout: float) -> None:
        self.url = url.rstrip("/") + ("" if urlsplit(url).path.strip("/") else "/v1")
        # Not OPENAI_API_KEY: that one is for OpenAI, and must not go to whichever server is named.
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} has a character that no key has. Set it again.")
        self._timeout = timeout
        # The captions and the key go where the user said, and nowhere else.
        transport = httpx2.Client(
            follow_redirects=False,
            trust_env=not _LOOPBACK.fullmatch(urlsplit(url).hostname or ""),  # proxies
            limits=httpx2.Limits(max_connections=None),
            event_hooks={"request": [self._sign]},
        )
        self._openai = openai.OpenAI(
            base_url=self.url,
            api_key="none",
            timeout=timeout,
            max_retries=RETRIES,
            http_client=transport,
        )

    def _sign(self, request: httpx2.Request) -> None:
        """Add our key, and drop what the library took from the environment for OpenAI."""
        for name in [name for name in request.headers if not _HEADERS.fullmatch(name)]:
            del request.headers[name]
        request.headers["User-Agent"] = "msta"
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"

    def model(self, name: str) -> dict[str, Any]:
        """Return the facts that the server lists for a model, less any that change by the second.

        `created` is when the weights were stored for Ollama, but the present time for others.
        """
        first = self.listed(name)
        time.sleep(TICK_SECONDS)
        return {key: value for key, value in self.listed(name).items() if first.get(key) == value}

    def listed(self, name: str) -> dict[str, Any]:
        """Return the server's entry for a model, which must have one."""
        models = self._send(
            self._openai.models.with_raw_response.list,
            lambda reply: {str(model["id"]): model for model in reply["data"] or ()},
        )
        for spelt in (name, f"{name}:latest"):
            if spelt in models:
                return dict(models[spelt])
        others = self._clean(suggest(name, models)) if models else "It has none."
        raise InputError(f"{self.url} serves no model {name!r}. {others}")

    def chat(self, request: dict[str, Any], read: Callable[[Any], T]) -> T:
        """Ask for a chat completion, and return what `read` finds in its JSON."""
        create = self._openai.chat.completions.with_raw_response.create
        return self._send(lambda: create(**request), read)

    def _send(self, call: Callable[[], Any], read: Callable[[Any], T]) -> T:
        for _ in range(READINGS):
            reply = self._reply(call)
            try:
                return read(json.loads(reply))
            except InputError:
                raise
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                continue
        raise InputError(
            f"{self.url} does not reply as an OpenAI-compatible server does: {self._clean(reply)} "
            f"Check the URL and the server's log. {_RESUME}"
        )

    def _reply(self, call: Callable[[], Any]) -> str:
        kind = InputError
        try:
            return str(call().text)
        except openai.APITimeoutError:
            fault = f"gave no reply in {self._timeout:g} s. Raise --timeout, or lower --requests."
        except openai.APIConnectionError as error:
            cause = self._clean(str(error.__cause__))
            fault = f"cannot be reached ({cause}). Check the URL, and that the server runs."
        except openai.APIStatusError as error:
            status = error.status_code
            kind = Refused if status in (400, 422) else InputError
            remedy = _REMEDIES.get(status, _MOVED if status < 400 else "See the server's log.")
            fault = f"answered {status}: {self._clean(error.response.text)} {remedy}"
        raise kind(f"{self.url} {fault} {_RESUME}")  # outside `except`: its error holds the key

    def _clean(self, text: str) -> str:
        """Make the server's words fit to be shown. Some repeat the key."""
        for spelt in (self._key, json.dumps(self._key)[1:-1], self._key.replace("/", "\\/")):
            text = text.replace(spelt, "[key]") if spelt else text
        return "".join(filter(str.isprintable, " ".join(text.split())))[:300]

    def close(self) -> None:
        """Close the connections."""
        self._openai.close()


_REMEDIES = dict.fromkeys((401, 403), f"Put its key in {KEY_VARIABLE}.") | {
    400: "If the prompt is too long, set --context to the server's.",
    404: "Check the URL, which usually ends in /v1.",
    429: "Lower --requests, or try later.",
}
