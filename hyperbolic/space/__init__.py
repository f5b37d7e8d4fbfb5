"""Surfaces, and the groups that repeat a picture over them."""
