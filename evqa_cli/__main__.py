import sys
from pathlib import Path

from evqa_cli.main import command

# `python -m` looks in the working folder first, where a user's own train.py or processing.py would hide our packages.
if Path.cwd().resolve() != Path(__file__).resolve().parents[1]:
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != Path.cwd().resolve()]

command()
