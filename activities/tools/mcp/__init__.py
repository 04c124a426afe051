"""The client side of the Model Context Protocol, on the official SDK."""
