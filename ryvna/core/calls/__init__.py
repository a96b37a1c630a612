"""What every operation shares: its declaration, arguments, pages, tokens and retries."""
