"""What looks at several ops together: groups that share a loop nest, their versions, and bound arguments."""
