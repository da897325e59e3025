"""Telling which of the filmed objects an image shows. Nothing here needs torch."""
