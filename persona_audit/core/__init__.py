"""The types that all parts share, and the makers of figures."""
