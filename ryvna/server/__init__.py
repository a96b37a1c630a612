"""The HTTP side. It translates requests into calls, and holds no rule."""
