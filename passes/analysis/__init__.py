"""What the transforms ask about the IR. Nothing here rewrites it."""
