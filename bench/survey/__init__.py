"""Every operation, page and client command, on a large store and on one a tenth of its size."""
