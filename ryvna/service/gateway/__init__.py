"""Ryvna as a client of the MCP servers that its operator lists."""
