"""The Claude Code channel: a stdio MCP server that pushes one connection's direct messages into a session."""
