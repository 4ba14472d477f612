"""Datasets on the Hugging Face Hub: the files, the card, and the way there and back."""
