"""The stages as `dvc repro` runs them, and the checks that keep their results current."""
