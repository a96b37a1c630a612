"""Named files with immutable versions."""
