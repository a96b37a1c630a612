"""The same operations as plain HTTP routes, and the OpenAPI document for them."""
