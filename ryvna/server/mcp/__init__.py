"""MCP over Streamable HTTP: stateless, with JSON answers, in every revision."""
