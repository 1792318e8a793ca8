"""A whole program: its outputs, and what it requires of its arguments."""

from dataclasses import dataclass, field

from .function import Function, Requirement


@dataclass(eq=False)
class Program:
    outputs: list[Function]
    requirements: list[Requirement] = field(default_factory=list)
