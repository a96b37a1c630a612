"""The rules of an import: what a memory or file from elsewhere becomes, and when it is here already."""
