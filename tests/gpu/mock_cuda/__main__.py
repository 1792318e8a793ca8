"""python -m tests.gpu.mock_cuda COMMAND...: runs the command with the mock as its CUDA."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from . import install

with tempfile.TemporaryDirectory() as folder:
    sys.exit(subprocess.run(sys.argv[1:], env=os.environ | install(Path(folder))).returncode)
