"""The toy model as a node pack of its own, for tests and the demo. Artists' menus never show it."""

from .loading import NODE_CLASS_MAPPINGS

__all__ = ["NODE_CLASS_MAPPINGS"]
