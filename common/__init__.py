"""The little that pipeline/, training/ and objectplay/ all need."""
