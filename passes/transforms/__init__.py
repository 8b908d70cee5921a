"""The transforms, one a module. Each declares its pass and its step beside its function."""
