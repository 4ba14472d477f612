"""The local model: finding it, prompting it and decoding in batches."""
