"""Accounts, their connections, and the credentials that prove a connection."""
