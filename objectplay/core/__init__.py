"""Errors, files, progress and typed settings. Imports nothing else of ours."""
