"""Published and home-made data sets, read into `Record`s. Importing this loads no heavy library."""

from .as_dataset import load_dataset
from .reading import LAYOUTS, RecordSet, read_records

__all__ = ["LAYOUTS", "RecordSet", "load_dataset", "read_records"]
