"""From frame scores and ground truth to metrics, events, intervals and plots."""
