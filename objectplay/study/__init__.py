"""Many training runs from one file: planning them, running them, and their report."""
