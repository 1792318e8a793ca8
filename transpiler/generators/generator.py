"""`Generator`: the base of every class that `@hl.generator` marks."""

import difflib
from collections.abc import Mapping
from typing import Any

from ..errors import HalideError
from ..ir import build
from ..lang.buffer import Buffer
from ..lang.calls import parameter_of
from ..lang.expr import Expr, ExprLike, beside, wrap
from ..lang.func import Func
from ..lang.parameter import Parameter
from ..lang.params import ImageParam, Param
from ..lang.pipeline import Pipeline, requirement
from ..lang.results import AutoschedulerParams
from ..lang.running import Callable
from ..lang.types import Type, value_type
from ..program.function import Requirement
from ..target import Target
from .context import GeneratorContext, active_generator_context
from .declarations import ArgInfo, ArgInfoDirection, ArgInfoKind, GeneratorParam, Port


class _GivenScalar(Expr):
    """A value that `call` was given for an InputScalar. What a generator says of a Param does not bind it."""

    __slots__ = ()

    def set_estimate(self, *values: ExprLike) -> None:
        """It is no argument of the pipeline, so there is nothing to note."""

    set_range = set_min_value = set_max_value = set_estimate


def _given_scalar(info: ArgInfo, value: Any) -> Param | Expr:
    if isinstance(value, Param) or not info.types:
        return value if isinstance(value, Param) else _GivenScalar(value)
    dtype = value_type(info.types[0])
    node = beside(value, dtype)
    return _GivenScalar(wrap(build.cast(dtype, node) if isinstance(value, (int, float)) else node))


def _given_buffer(value: Any) -> ImageParam | Func:
    if isinstance(value, (ImageParam, Func)):
        return value
    return Parameter.of(parameter_of(value if isinstance(value, Buffer) else Buffer(value)))._as_image()


def _require_match(info: ArgInfo, value: Any) -> None:
    types = value.types() if isinstance(value, Func) else [value.type()]
    rank = 0 if info.kind is ArgInfoKind.Scalar else value.dimensions()
    if info.types not in ([], types) or info.dimensions not in (-1, rank):
        declared = ", ".join(map(str, info.types)) or "any type"
        raise HalideError(
            f"The {info.dir.name.lower()} {info.name} is declared as {declared} with "
            f"{info.dimensions if info.dimensions >= 0 else 'any'} dimensions, "
            f"but is {', '.join(map(str, types))} with {rank}.",
            "cast it, or change the declaration.",
        )


def _new_argument(info: ArgInfo) -> Any:
    is_known = info.types and info.dimensions >= 0
    if info.dir is ArgInfoDirection.Output:
        return Func(info.types, info.dimensions, info.name) if is_known else Func(info.name)
    if not is_known:
        part, example = ("dim", "2") if info.types else ("type", "uint8")
        raise HalideError(
            f"The generator leaves {info.name}.{part} open, and it was not given.",
            f"pass it as a generator parameter, as in {info.name}.{part}={example}.",
        )
    if info.kind is ArgInfoKind.Scalar:
        return Param(info.types[0], info.name)
    return ImageParam(info.types[0], info.dimensions, info.name)


class Generator:
    """Subclasses declare GeneratorParams, inputs and outputs, and define `generate`.

    `configure` may add inputs and outputs before that, and `schedule` is called after it.
    """

    def __init__(self, generator_params: Mapping[str, Any] | None = None) -> None:
        self._fixed: set[str] = set()
        self._context, self._settings = active_generator_context(), dict(generator_params or {})
        self._ports: dict[str, Port] = {}
        self._requirements: list[Requirement] = []
        self._is_configuring = False
        self._built: tuple[Pipeline, list[Any]] | None = None
        declared = {name: value for cls in type(self).__mro__[::-1] for name, value in vars(cls).items()}
        for name, value in declared.items():
            if isinstance(value, GeneratorParam):
                given = (
                    value.parsed(name, self._settings.pop(name)) if name in self._settings else value.value
                )
                self._fix(name, given)
            elif isinstance(value, Port):
                self._add(name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self).get("_fixed", ()):
            raise AttributeError(f"{name} is declared by the generator, so it cannot be assigned to.")
        super().__setattr__(name, value)

    def _fix(self, name: str, value: Any) -> None:
        if hasattr(Generator, name) or not name.isidentifier() or name.startswith("_"):
            raise HalideError(f"A generator cannot declare the name {name!r}.", "choose another.")
        self._fixed.add(name)
        vars(self)[name] = value

    def _add(self, name: str, port: Port) -> None:
        if name in self._fixed:
            raise HalideError(f"The generator declares {name} twice.", "choose another name.")
        self._ports[name] = port
        self._fix(name, port)

    def _add_while_configuring(self, name: str, io: object, direction: ArgInfoDirection) -> None:
        word = direction.name
        if not self._is_configuring or not isinstance(io, Port) or io.direction is not direction:
            raise HalideError(
                f"add_{word.lower()} needs an {word}Buffer or an {word}Scalar, and works only in configure.",
                "call it there.",
            )
        self._add(name, io)

    def add_input(self, name: str, io: Port) -> None:
        """Adds an input after the declared ones."""
        self._add_while_configuring(name, io, ArgInfoDirection.Input)

    def add_output(self, name: str, io: Port) -> None:
        """Adds an output after the declared ones."""
        self._add_while_configuring(name, io, ArgInfoDirection.Output)

    def add_requirement(self, condition: ExprLike, *explanation: Any) -> None:
        """A condition on the arguments that each call checks first."""
        self._requirements.append(requirement(condition, *explanation))

    def allow_out_of_order_inputs_and_outputs(self) -> bool:
        """They may be declared in any order. The inputs are always passed first."""
        return True

    def context(self) -> GeneratorContext:
        """The GeneratorContext that it was made in."""
        return self._context

    def target(self) -> Target:
        """The target that it is being built for."""
        return self._context.target()

    def natural_vector_size(self, type: Type) -> int:
        """The lanes of this type in one of the target's vectors."""
        return self.target().natural_vector_size(type)

    def autoscheduler(self) -> AutoschedulerParams:
        """The autoscheduler that was asked for, if any, and its settings."""
        return self._context.autoscheduler_params()

    def using_autoscheduler(self) -> bool:
        """Whether an autoscheduler or a schedule file will schedule it."""
        return bool(self.autoscheduler().name)

    def configure(self) -> None:
        """Override it to call `add_input` and `add_output`."""

    def generate(self) -> None:
        """Override it to define the outputs."""
        raise HalideError(f"The generator {type(self).__name__} has no generate method.", "define one.")

    def _configured(self) -> list[ArgInfo]:
        self._is_configuring = True
        with self._context:
            self.configure()
        self._is_configuring = False
        infos = [port.described(name, self._settings) for name, port in self._ports.items()]
        for name in self._settings:
            known = [
                *(self._fixed - self._ports.keys()),
                *(f"{p}.{end}" for p in self._ports for end in ("type", "dim")),
            ]
            close, own = difflib.get_close_matches(name, known, 1), sorted(self._fixed - self._ports.keys())
            raise HalideError(
                f"The generator {type(self).__name__} has no parameter {name}.",
                f"did you mean {close[0]}?" if close else f"it has {', '.join(own) or 'none'}.",
            )
        return infos

    def _generated(self, infos: list[ArgInfo], given: Mapping[str, Any]) -> list[Func]:
        for info in infos:
            vars(self)[info.name] = given[info.name] if info.name in given else _new_argument(info)
        with self._context:
            self.generate()
            if callable(schedule := getattr(self, "schedule", None)):
                schedule()
        outputs = [info for info in infos if info.dir is ArgInfoDirection.Output]
        if not outputs:
            raise HalideError(
                f"The generator {type(self).__name__} has no output.", "declare an OutputBuffer."
            )
        for info in outputs:
            func = vars(self)[info.name]
            if not func.defined():
                raise HalideError(
                    f"generate did not define the output {info.name}.",
                    f"write self.{info.name}[x, y] = ...",
                    func.function.location,
                )
            _require_match(info, func)
        vars(self)[outputs[0].name].function.requirements += self._requirements
        return [vars(self)[info.name] for info in outputs]

    def build_pipeline(self) -> tuple[Pipeline, list[Any]]:
        """The pipeline, and its ImageParams and Params in calling order."""
        if self._built is None:
            infos = self._configured()
            pipeline = Pipeline(self._generated(infos, {}))
            self._built = pipeline, [vars(self)[i.name] for i in infos if i.dir is ArgInfoDirection.Input]
        return self._built

    def compile_to_callable(self) -> Callable:
        """A function of the inputs and then the output buffers."""
        pipeline, inputs = self.build_pipeline()
        if self.using_autoscheduler():
            pipeline.apply_autoscheduler(self.target(), self.autoscheduler())
        return pipeline.compile_to_callable(inputs, self.target())

    @classmethod
    def call(cls, *args: Any, generator_params: Mapping[str, Any] | None = None, **named: Any) -> Any:
        """Builds it on these inputs as part of another pipeline, and returns its output Func or Funcs."""
        if args and isinstance(args[0], GeneratorContext):
            with args[0]:
                return cls.call(*args[1:], generator_params=generator_params, **named)
        self = cls(generator_params=generator_params)
        infos = self._configured()
        inputs = {info.name: info for info in infos if info.dir is ArgInfoDirection.Input}
        given = dict(zip(inputs, args, strict=False)) | named
        if given.keys() != inputs.keys() or len(args) + len(named) != len(inputs):
            raise HalideError(
                f"{cls.__name__}.call got {len(args)} inputs by position, and by name {list(named)}.",
                f"give each of {', '.join(inputs) or 'no inputs'} once.",
            )
        for name, info in inputs.items():
            is_scalar = info.kind is ArgInfoKind.Scalar
            given[name] = _given_scalar(info, given[name]) if is_scalar else _given_buffer(given[name])
            _require_match(info, given[name])
        outputs = self._generated(infos, given)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)
