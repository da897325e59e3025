"""Which frames are sampled, with which rectangle, for which split. Pure functions."""
