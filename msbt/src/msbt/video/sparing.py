"""Sparing an encoder the pictures that would tell it nothing new."""

import math
from typing import Any

from numpy.typing import NDArray

from ..scoring.activity import CalmLevel
from .activity import Activity
from .backbones import Backbone
from .decode import Footage, Picture, Snippet
from .windows import changed_share

GLANCE = 64, 48  # the size at which pictures are compared: noise averages out, a person remains
NOISE_SHARE = 0.004  # of the picture
# Seconds that a wholly new picture waits. One that differs in a hundredth waits ten times as long.
PATIENCE = 0.8
CALMEST, BUSIEST = -1.0, 1.5  # surges of activity, which make the wait e times shorter each
# Nothing waits if this share of the picture changes at once, and so many times more than of late.
SUDDEN_SHARE, SUDDEN_RATIO, LATELY = 0.015, 3, 10.0  # the last is seconds


class Sparing:
    """A picture encoder whose last input stands until the scene has differed from it for long.

    An input that comes again is not encoded again. The choice looks neither ahead nor at any
    sentence, so the vectors serve all sentences.
    """

    def __init__(self, encoder: Backbone, activity: Activity) -> None:
        self.encoder, self.activity = encoder, activity
        self.identity = encoder.identity | {"sparing": 1}
        self.crops, self.exact = encoder.crops, encoder.exact
        self._scene: _Scene | None = None

    def prepare(self, snippet: Snippet) -> NDArray[Any]:
        """The encoder's input for this snippet, or the last one again."""
        if self._scene is None or self._scene.footage is not snippet.footage:
            self._scene = _Scene(snippet.footage)
        if self._scene.is_due(snippet, self.activity.prepare(snippet)):
            self._input = self.encoder.prepare(snippet)
        return self._input

    def encode(self, batch: list[NDArray[Any]]) -> NDArray[Any]:
        """The encoder's rows."""
        return self.encoder.encode(batch)


class _Scene:
    def __init__(self, footage: Footage) -> None:
        self.footage, self.calm = footage, CalmLevel(footage.stride / footage.fps)
        self.encoded: Picture | None = None
        self.before: Picture | None = None
        self.waited, self.jumps = 0.0, math.inf  # until two snippets say what is usual

    def is_due(self, snippet: Snippet, activity: NDArray[Any]) -> bool:
        glance = snippet.frames[len(snippet.frames) // 2].picture(*GLANCE)
        surge = float(self.calm.surges(activity[None]).clip(CALMEST, BUSIEST)[0])
        before, self.before = self.before, glance
        if self.encoded is not None and before is not None:
            # Against the last picture encoded, not the last seen, so that a slow change adds up.
            changed, jump = changed_share(glance, self.encoded), changed_share(glance, before)
            sudden = min(changed, jump) > max(SUDDEN_SHARE, SUDDEN_RATIO * self.jumps)
            faded = self.jumps * math.exp(-self.calm.seconds / LATELY)
            self.jumps = max(jump, faded) if math.isfinite(faded) else jump
            paused = snippet.frames[0] is snippet.frames[-1]  # the rest of a pause never comes here
            if changed > NOISE_SHARE:
                self.waited += math.sqrt(changed) * math.exp(surge) * self.calm.seconds
            if changed <= NOISE_SHARE or not (sudden or paused or self.waited >= PATIENCE):
                return False
        self.encoded, self.waited = glance, 0.0
        return True
