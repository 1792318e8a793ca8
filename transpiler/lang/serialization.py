"""Pipelines as stored data: a ZIP of `pipeline.json`, which holds a table, and a `.npy` for each Buffer."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any
lazy import zipfile

import numpy as np

from ..errors import HalideError
from ..files import cause, file_name, write_whole
from ..ir import types
from ..program import revision
from ..program.fingerprint import Fingerprint
from ..program.function import Function
from ..program.parameter import BufferParameter, ScalarParameter
from ..program.pipeline import Program
from . import serial
from .buffer import Buffer, checked_array
from .parameter import Parameter
from .params import declared_parameter
from .pipeline import Pipeline

FORMAT = 1
_TABLE = "pipeline.json"
_MOST_TABLE_BYTES = 256 << 20


def _external(program: Program) -> dict[str, Parameter]:
    found: dict[str, Parameter] = {}
    for declared in Fingerprint([program]).parameters:
        if not getattr(declared, "is_literal", False):
            if declared.name in found:
                raise HalideError(
                    f"Two parameters are named {declared.name}, and a stored pipeline knows them by name.",
                    "rename one.",
                    declared.location,
                )
            found[declared.name] = Parameter.of(declared)
    return found


def serialize_pipeline(pipeline: Any, filename: Any = None, *, get_params: bool | None = None) -> Any:
    """Writes a Func or a Pipeline, with its schedule and the Buffers that it reads, or returns the bytes.

    With `get_params` it also returns its Parameters by name.
    """
    if not hasattr(pipeline, "_frozen_program"):
        raise HalideError(f"Expected a Pipeline or a Func, but got {pipeline!r:.80}.")
    program = pipeline._frozen_program()
    params, encoder, stream = _external(program), serial.Encoder(program, bound=False), io.BytesIO()
    buffers = [buffer._stored() for buffer in encoder.buffers]
    table = {"format": FORMAT, **encoder.table, "buffers": [description for description, _ in buffers]}
    with zipfile.ZipFile(stream, "w") as archive:
        # A ZipInfo has a fixed date, so the same pipeline gives the same bytes.
        archive.writestr(zipfile.ZipInfo(_TABLE), json.dumps(table), zipfile.ZIP_DEFLATED)
        for number, (_, array) in enumerate(buffers):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    if filename is None:
        return (stream.getvalue(), params) if get_params else stream.getvalue()
    write_whole(filename, stream.getvalue())
    return params if get_params else None


def _unpacked(data: bytes, label: str) -> tuple[Any, list[Buffer]]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in archive.infolist():
            if member.file_size > (_MOST_TABLE_BYTES if member.filename == _TABLE else len(data)):
                raise ValueError(f"{member.filename} would unpack to {member.file_size:,} bytes")
        table = json.loads(archive.read(_TABLE))
        if table["format"] > FORMAT:
            raise HalideError(
                f"{label} has format {table['format']}, and this version reads up to {FORMAT}.",
                "upgrade transpiler.",
            )
        buffers = []
        for number, description in enumerate(table["buffers"]):
            array = np.load(io.BytesIO(archive.read(f"{number}.npy")), allow_pickle=False)
            array, dtype = checked_array(array.astype(array.dtype.newbyteorder("="), copy=False))
            if (
                dtype is not types.stored_as(stated := types.dtype(*description["type"]))
                and dtype is not stated
            ):
                raise ValueError(f"a Buffer of {stated} holds {dtype}")
            buffers.append(Buffer._restored(description, array))
    return table, buffers


def _share(table: Any, objects: list[Any], number: int, own: ScalarParameter | BufferParameter) -> None:
    """Puts the user's parameter, and the variables that stand for it, in place of the stored one."""
    kind, fields = table["objects"][number]
    rank, dtype = getattr(own, "rank", None), types.dtype(*fields["dtype"][1:3])
    if (kind, fields.get("rank"), dtype) != (type(own).__name__, rank, own.dtype):
        shape = f"a buffer with {fields['rank']} dimensions" if "rank" in fields else "a scalar"
        raise HalideError(
            f"The stored parameter {fields['name']} is {shape} of {dtype}, and the one given is not.",
            "pass one that matches it, or leave it out.",
        )
    objects[number] = own
    if isinstance(own, ScalarParameter):
        objects[fields["variable"][1]] = own.variable
        return
    for (_, at), dim in zip(fields["dims"][1:], own.dims, strict=True):
        objects[at] = dim
        for part in ("min", "extent", "stride"):
            objects[table["objects"][at][1][part][1]] = getattr(dim, part)


def _keep_wrappers(table: Any, objects: list[Any], number: int) -> None:
    """Only the stored Funcs get the stored wrappers. They get none of those that the user's has."""
    own: BufferParameter = objects[number]
    stored = {
        key and objects[key[1]]: objects[wrapper[1]]
        for _, key, wrapper in table["objects"][number][1]["wrappers"][1:]
    }
    for reader in objects:
        if isinstance(reader, Function) and own in reader.sources() and reader.stands_for is not own:
            if stand_in := stored.get(reader) or stored.get(None):
                own.wrappers[reader] = stand_in
            elif None in own.wrappers:
                own.wrappers[reader] = reader
    revision.advance()


def _loaded(source: Any, user_params: Mapping[str, Any]) -> Program:
    is_data = isinstance(source, (bytes, bytearray, memoryview))
    label = "The data" if is_data else file_name(source)
    if not isinstance(user_params, Mapping):
        raise HalideError(
            "user_params must map names to Params and ImageParams.", 'write it as in {"image": image}.'
        )
    given = {name: declared_parameter(value) for name, value in user_params.items()}
    try:
        table, buffers = _unpacked(bytes(source) if is_data else Path(label).read_bytes(), label)
        objects, shared = [serial.blank(name) for name, _ in table["objects"]], []
        outputs = {
            at for _, fields in table["objects"] if "stages" in fields for _, at in fields["outputs"][1:]
        }
        names = []
        for number, (kind, fields) in enumerate(table["objects"]):
            is_input = kind.endswith("Parameter") and number not in outputs and not fields.get("is_literal")
            names += [fields["name"]] if is_input else []
            if is_input and fields["name"] in given:
                _share(table, objects, number, given[fields["name"]])
                shared += [number] * (kind == "BufferParameter")
        program = serial.decode(table, objects, buffers)
        if not isinstance(program, Program) or not Fingerprint([program]).functions:
            raise ValueError("it holds no pipeline")
        if unknown := [name for name in given if name not in names]:
            raise HalideError(
                f"The stored pipeline has no parameter named {unknown[0]!r:.60}.",
                f"choose among {', '.join(sorted(names))}."
                if names
                else "leave user_params out: it has none.",
            )
        for number in shared:
            _keep_wrappers(table, objects, number)
        return program
    except HalideError:
        raise
    except FileNotFoundError as error:
        raise HalideError(f"Cannot read {label}: {cause(error)}.") from None
    except Exception as error:  # Bad data shows as almost any type of error.
        raise HalideError(
            f"{label} is damaged, or is not a stored pipeline: {cause(error)}.",
            "write it again with serialize_pipeline. Halide's own .hlpipe files have another format.",
        ) from error


def deserialize_pipeline(
    data: Any = None, user_params: Mapping[str, Any] | None = None, *, filename: Any = None
) -> Pipeline:
    """Reads bytes or a file, and runs nothing. `user_params` replace the stored Parameters of those names."""
    return Pipeline.of(
        _loaded(filename if data is None else data, {} if user_params is None else user_params)
    )


def deserialize_parameters(data: Any = None, *, filename: Any = None) -> dict[str, Parameter]:
    """The Parameters of a stored pipeline by name, to be set and passed to `deserialize_pipeline`."""
    return _external(_loaded(filename if data is None else data, {}))
