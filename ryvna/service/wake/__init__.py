"""Choosing where wake notices go, and delivering them."""
