"""Who may call the tools of other servers, and when the owner must agree first."""
