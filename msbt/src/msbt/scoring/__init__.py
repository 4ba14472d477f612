"""From snippets to scores, and from scores to events. These names need numpy, not torch."""

from .events import Event, EventTracker, find_events
from .scorer import Explanation, Scorer, Scores, Snippets, Word

__all__ = [
    "Event",
    "EventTracker",
    "Explanation",
    "Scorer",
    "Scores",
    "Snippets",
    "Word",
    "find_events",
]
