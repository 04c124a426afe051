"""The built-in tools. Every file here is discovered at start."""
