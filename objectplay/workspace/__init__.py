"""Folders that we write into: a new workspace, and each command's output."""
