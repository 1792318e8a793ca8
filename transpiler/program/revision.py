"""A count of the changes to any program, so that a compiled pipeline can tell cheaply that it is current."""

current = 0


def advance() -> None:
    global current
    current += 1
