"""What Halide's programs tell an autoscheduler, and get back from one."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..target import Target


class AutoschedulerParams:
    """The name of an autoscheduler, empty for none, and its settings."""

    def __init__(self, name: str = "", extra: Mapping[str, object] | None = None) -> None:
        self.name = name
        self.extra = {key: str(value) for key, value in (extra or {}).items()}

    def __repr__(self) -> str:
        return f"<transpiler.AutoschedulerParams {self.name!r} {self.extra}>"


@dataclass(slots=True)
class AutoSchedulerResults:
    """`schedule_source` is Python. `featurization` is always empty."""

    target: Target = field(default_factory=Target)
    autoscheduler_params: AutoschedulerParams = field(default_factory=AutoschedulerParams)
    schedule_source: str = ""
    featurization: list[int] = field(default_factory=list)
