"""docs/compatibility.md accounts for every public name of Halide's that we lack."""

import enum
import inspect
import re
from pathlib import Path

import pytest

import transpiler as hl
from tests.oracle import with_halide

PAGE = (Path(__file__).parents[1] / "docs" / "compatibility.md").read_text()
# Their attributes are set on each instance, where dir() of the class does not show them.
EXAMPLES = {
    "VarOrRVar": ("x", False),
    "Argument": (),
    "ArgumentEstimates": (),
    "Range": (),
    "ArgInfo": (),
    "AutoschedulerParams": (),
}
DECLARATIONS = {"InputBuffer", "InputScalar", "OutputBuffer", "OutputScalar"}


def rows(heading):
    """The names in each row of the table under the heading, qualified by their class, and the last cell."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    for line in [line for line in section.splitlines() if line.startswith("|")][2:]:
        owners, names, note = line.strip("|").split("|")
        prefixes = [f"{owner}." for owner in re.findall(r"`(\w+)`", owners)] or [""]
        yield [prefix + name for prefix in prefixes for name in re.findall(r"`(\w+)`", names)], note.strip()


def listed(heading):
    return [name for names, _ in rows(heading) for name in names]


def public(thing):
    names = {*dir(thing), *getattr(thing, "__members__", ())}
    if isinstance(thing, enum.EnumType):
        names |= {"name", "value"}
    return {name for name in names if re.fullmatch(r"[^_].*|_\d?", name)}


def interface(halide):
    """Its public names, each with those of its members."""
    found = {owner: set() for owner in public(halide)}
    for owner, members in found.items():
        if inspect.isclass(value := getattr(halide, owner)) or inspect.ismodule(value):
            members.update(name for name in public(value) if not is_imported(value, name))
    return found


@pytest.fixture(scope="module")
def halide():
    return with_halide(interface)


def absent(halide):
    names = halide.keys() - public(hl)
    for owner in halide.keys() & public(hl) - DECLARATIONS:
        ours = getattr(hl, owner)(*EXAMPLES[owner]) if owner in EXAMPLES else getattr(hl, owner)
        names |= {f"{owner}.{name}" for name in halide[owner] - public(ours)}
    return names


def is_imported(owner, name):
    """A module's own imports are not part of its interface."""
    if not inspect.ismodule(owner):
        return False
    value = getattr(owner, name)
    return inspect.ismodule(value) or not getattr(value, "__module__", "").startswith("halide")


def test_every_absent_name_is_on_the_page(halide):
    assert sorted(absent(halide) - set(listed("Absent names"))) == []


def test_every_name_on_the_page_is_absent(halide):
    assert sorted(set(listed("Absent names")) - absent(halide)) == []


def test_each_absent_name_has_one_reason():
    assert all(names and reason for names, reason in rows("Absent names"))
    assert len(set(listed("Absent names"))) == len(listed("Absent names"))


def test_additions(halide):
    added = listed("Added names")
    for owner, _, name in (name.rpartition(".") for name in added):
        assert name not in (halide[owner] if owner else halide)
        assert name in public(getattr(hl, owner) if owner else hl)
    ours = {name for name in public(hl) - halide.keys() if not inspect.ismodule(getattr(hl, name))}
    assert sorted(ours - set(added)) == []
