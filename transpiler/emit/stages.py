"""Which stage each line of a text belongs to. Marks carry that through the emitter."""

from ..ir.stmt import Comment

_MARK = "\0\1"


def marked(comment: Comment, lines: list[str]) -> list[str]:
    """The first line starts the comment's stage, which lasts to the end of its block or its function."""
    stage = " ".join(comment.text.replace("\0", "").split()) if comment.func else ""
    return [f"{_MARK}{stage}{_MARK}{lines[0]}", *lines[1:]]


def without_marks(text: str) -> tuple[str, list[str | None]]:
    """A line's stage is "" among the checks, and None in a helper."""
    lines, stages, open_ = [], list[str | None](), list[tuple[int, str]]()
    for line in text.split("\n"):
        _, stage, line = line.split(_MARK, 2) if line.startswith(_MARK) else ("", None, line)
        depth = len(line) - len(line.lstrip(" "))
        is_statement = bool(line.strip()) and not line.startswith(("#if", "#pragma", "#endif"))
        while (
            is_statement and open_ and (depth < open_[-1][0] or (depth == open_[-1][0] and stage is not None))
        ):
            open_.pop()
        if stage is not None:
            open_.append((depth, stage))
        lines.append(line)
        stages.append(open_[-1][1] if open_ else None)
        open_ = [] if line == "}" else open_
    return "\n".join(lines), stages
