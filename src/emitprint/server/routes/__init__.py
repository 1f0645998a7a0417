"""The HTTP interface. A route's docstring is its entry on the OpenAPI page."""
