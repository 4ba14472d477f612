"""From snippets to scores, and from scores to events. These names need numpy, not torch."""

from .events import Event, EventTracker, find_events
from .scorer import Box, Explanation, Scorer, Scores, Snippets, Word

__all__ = [
    "Box",
    "Event",
    "EventTracker",
    "Explanation",
    "Scorer",
    "Scores",
    "Snippets",
    "Word",
    "find_events",
]
