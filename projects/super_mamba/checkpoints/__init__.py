"""The stored format, safe loading, and moving weights to other classes and bands."""
