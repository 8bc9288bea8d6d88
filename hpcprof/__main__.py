"""``python -m hpcprof``."""

import os
import sys

# -m puts the working folder first on the path, where a user's json.py would hide the real one.
if sys.path[0] == os.getcwd():
    del sys.path[0]

from hpcprof.cli.main import main

sys.exit(main())
