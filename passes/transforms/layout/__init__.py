"""The transforms that give operands another shape or place."""
