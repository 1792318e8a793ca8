"""`python -m transpiler`."""

from .cli import main

main()
