"""The transforms of loops."""
