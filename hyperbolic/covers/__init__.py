"""Where the windows of a field lie, and what they cost."""
