"""The rules of Ryvna, as plain synchronous functions of a transaction."""
