"""Random pipelines under random schedules, checked against NumPy. Try `python -m tests.fuzz --help`.

Only the public API is used, so the same program runs on `transpiler` and on Halide.

    generate     seed -> Case, through algorithms (expressions, accesses) and schedules (loop_nests)
    evaluate     Case -> expected values, through regions, operations and data
    render       Case -> the Python source that runs, and a repro around it
    harness      runs that source in the JIT; sanitize runs its C under ASan and UBSan
    runners      picks one of those and contains crashes in a worker process
    shrink       failing Case -> smaller failing Case

About one case in a hundred fails on Halide 21 through Halide's own fault. In a tuple update, an element
can see another's new value (under strict_float, or through a saturating cast), and under strict_float
a float comparison of constants can be wrong as an operand of `^`.
"""
