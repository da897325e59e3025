"""The data sets that an encoder is transferred to."""
