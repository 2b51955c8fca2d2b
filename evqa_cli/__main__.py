import sys

from evqa_cli.main import main

sys.exit(main())
