"""Bringing memories in from Ryvna's own export and from other tools."""
