"""The training records of the shipped model, built by rule from public training files."""
