"""One private memory, file store and mailbox for all your AI assistants."""

__version__ = "0.1.0"
