"""The evaluate and transfer stages, which score a frozen encoder."""
