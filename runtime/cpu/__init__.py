"""Calls emitted C, and holds the headers that it starts with."""
