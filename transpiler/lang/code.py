"""Source text that shows well."""

from typing import Self

lazy from ..notebook import markup


class Code(str):
    """A str that a prompt shows as it prints, and a notebook highlighted."""

    language: str

    def __new__(cls, text: str, language: str = "c") -> Self:
        result = super().__new__(cls, text)
        result.language = language
        return result

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return markup.view(markup.highlighted(self, self.language))
