"""The three stages, and the parts that they share."""
