"""The little of MCP that the bridge must know. The SDK knows it too, but takes a second to load."""

from base64 import b64encode

PARSE_ERROR, INVALID_REQUEST, INTERNAL_ERROR = -32700, -32600, -32603
REVISION_KEY = "io.modelcontextprotocol/protocolVersion"
# The parameter that the header Mcp-Name repeats.
NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}


def header_value(text: str) -> str:
    """As it is, unless HTTP would change it or it could pass for an encoded one."""
    looks_encoded = text.startswith("=?base64?") and text[9:].endswith("?=")
    if text.isascii() and text.isprintable() and text == text.strip() and not looks_encoded:
        return text
    return f"=?base64?{b64encode(text.encode(errors='replace')).decode()}?="
