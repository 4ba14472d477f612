"""Grids of variants, over seeds."""
