"""The phrase tagger and the box head."""
