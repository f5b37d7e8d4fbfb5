"""Pictures, flights and web pages of a field."""
