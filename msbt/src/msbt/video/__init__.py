"""From video files to features and captions. The libraries come with the `video` extra."""
