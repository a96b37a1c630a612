"""Backing the data folder up, and bringing it back."""
