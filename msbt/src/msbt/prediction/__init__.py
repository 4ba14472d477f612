"""From a run and videos to scores, explained events, subtitles and a report."""
