"""A whole program: its outputs, and what it requires of its arguments."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..errors import Location, user_location
from ..ir.node import Node
from .function import Function


@dataclass(eq=False)
class Requirement:
    condition: Node
    pieces: tuple[str, ...]
    shown: tuple[Node, ...]
    location: Location = field(default_factory=user_location, compare=False)


@dataclass(eq=False)
class Program:
    outputs: list[Function]
    requirements: list[Requirement] = field(default_factory=list)
