"""The formats that `evqa convert` writes. Each writer returns a short account of what it wrote."""
