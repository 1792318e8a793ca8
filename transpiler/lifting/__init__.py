"""The C front end: lifts loop nests into Funcs, and puts calls to their compiled form in front of them."""
