"""The tools of a kernel engineer: they time, tune, test and describe a program."""
