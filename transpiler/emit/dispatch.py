"""The functions that pick among the variants of a pipeline for several x86 targets."""

from .interface import Signature, c_function
from .module import Export


def dispatcher(export: Export) -> str:
    *better, fallback = export.variants
    choose, signature = f"{export.name}_variant", Signature(fallback, export.name)
    tests = [
        " && ".join(f'__builtin_cpu_supports("{feature}")' for feature in module.isa.features)
        if module.isa
        else "true"
        for module in better
    ]
    chooser = c_function(
        f"/* The first of the targets that this processor can run. */\nstatic int {choose}(void)",
        "#if defined(__GNUC__) || defined(__clang__)",
        "__builtin_cpu_init();",
        *(f"if ({test}) return {number};" for number, test in enumerate(tests)),
        "#endif",
        f"return {len(better)};",
    )

    def forwarding(head: str, ending: str, passed: str) -> str:
        cases = [f"case {i}: return {module.name}{ending}({passed});" for i, module in enumerate(better)]
        return c_function(
            head,
            f"switch ({choose}()) {{",
            *cases,
            f"default: return {fallback.name}{ending}({passed});",
            "}",
        )

    functions = [
        chooser,
        *[forwarding(signature.run, "", signature.passed)] * export.finds_own_memory,
        forwarding(signature.size, "_scratch_size", signature.passed),
        forwarding(signature.with_scratch, "_with_scratch", f"{signature.passed}, scratch, size"),
    ]
    return "\n\n".join(functions)
