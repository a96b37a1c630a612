"""Telling something outside that a connection has mail."""
