"""The two stages that paint a field with a model."""
