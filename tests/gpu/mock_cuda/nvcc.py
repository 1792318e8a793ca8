"""Stands for `nvcc ... SOURCE -o IMAGE`, and makes an image that the mock driver loads."""

import re
import subprocess
import sys
from pathlib import Path

source, _, image = sys.argv[-3:]
text = re.sub(r"extern __shared__ .* (\w+)\[\];", r"uint8_t *\1 = mock_shared;", Path(source).read_text())
kernels = re.findall(r"(?sm)__global__ void (?:__launch_bounds__\((\d+)\)\s+)?(\w+)\((.*?)^}", text)
text += "".join(
    f"MOCK_KERNEL({name}, {most or 1024}, {int('__sync' in body)})\n" for most, name, body in kernels
)
flags = "-std=c++17 -w -O1 -shared -fPIC -ffp-contract=off -frounding-math -x c++ -"
checks = "-fno-strict-aliasing -fno-gnu-unique -fsanitize-undefined-trap-on-error "
checks += "-fsanitize=bounds,shift,integer-divide-by-zero"
command = [
    "g++",
    *flags.split(),
    *checks.split(),
    "-include",
    Path(__file__).with_name("device.h"),
    "-o",
    image,
]
sys.exit(subprocess.run(command, input=text.encode()).returncode)
