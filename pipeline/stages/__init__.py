"""The stages scan, boxes, extract and shard, and the files that they write."""
