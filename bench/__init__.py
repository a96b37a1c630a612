"""Ryvna's benchmark. Run it with `make bench`; docs/performance.md has the method."""
