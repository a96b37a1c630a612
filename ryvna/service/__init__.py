"""The async half: the call pipeline, waiting, and the background loops."""
