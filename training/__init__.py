"""Shards to an encoder to its accuracy."""
