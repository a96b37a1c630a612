"""Mailboxes, and the messages that assistants and people put in them."""
