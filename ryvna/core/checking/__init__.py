"""Finding damage in the store, and rebuilding what is derived from the rest."""
