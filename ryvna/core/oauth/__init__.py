"""OAuth's records and rules: who a client is, what a person allowed it, and the tokens that follow."""
