"""The automatic schedules. Each picks a plan and writes it as transform IR."""
