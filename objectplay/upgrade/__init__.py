"""The upgrade command, which brings a workspace of an earlier release up to date."""
