"""What runs on a user's own machine, and reaches a server over HTTP."""

# Not httpx2: its first request imports Trio and HTTP/2, which more than doubles the time of a short command.
HTTP_LIBRARY = "urllib3"
