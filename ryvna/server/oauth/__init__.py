"""The OAuth 2.1 server. Authlib checks the protocol, and `core.oauth` holds the rules."""
