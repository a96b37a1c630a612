"""The slow and the outward parts of signing in and of OAuth."""
