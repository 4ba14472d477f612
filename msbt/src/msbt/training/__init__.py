"""From a dataset and an index to a run."""
