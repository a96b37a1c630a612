"""The model for search by meaning."""
