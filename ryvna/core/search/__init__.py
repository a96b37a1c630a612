"""Finding memories. Every table here is derived from the live memories, and `index` can rebuild it."""
