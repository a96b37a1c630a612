"""The memories that all of an account's connections share, with their revisions and trash."""
