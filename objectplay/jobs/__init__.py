"""Each stage with its settings, scratch folder and output. Commands and DVC both come through here."""
