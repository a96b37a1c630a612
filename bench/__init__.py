"""Ryvna's benchmark. Run it with `make bench`; docs/benchmark.md has the method."""
