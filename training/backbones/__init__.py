"""The encoder's architecture, and the weights that it starts from."""
