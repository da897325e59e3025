"""Pictures for checking the boxes and the crops."""
