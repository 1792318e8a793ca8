"""The examples in the docs and the sample notebooks run, and links lead somewhere."""

import re
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", CHECKOUT / "samples/README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, run_python):
    """A page that imports the package is one program. Any other's examples each follow the README's."""
    start = re.sub(
        r"# The schedule.*?\n\n|^blur.compile_to_c.*", "", examples(PAGES[0])[0], flags=re.S | re.M
    )
    own = examples(page)
    programs = ["\n".join(own)] if "import transpiler" in own[0] else [start + example for example in own]
    (tmp_path / "samples").symlink_to(CHECKOUT / "samples")
    script = f"""
        import os, sys
        sys.path.insert(0, os.getcwd())
        os.chdir({str(tmp_path)!r})
        for program in {programs!r}:
            exec(program, {{"__name__": "example"}})
        print("ran")
    """
    assert run_python(script, PYTHONPATH=CHECKOUT).endswith("ran")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize(
    "path", sorted(CHECKOUT.glob("samples/notebooks/*.ipynb")), ids=lambda path: path.stem
)
def test_a_notebook_runs(path, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT))
    shutil.copy(CHECKOUT / "samples/astronaut.jpg", tmp_path)
    (tmp_path / "notebooks").mkdir()
    notebook = NotebookClient(nbformat.read(path, 4)).execute(cwd=tmp_path / "notebooks")
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert all("text/html" in output.data for output in outputs if output.output_type == "execute_result")
    assert len(outputs) > 4 and not re.search("DIFFERS|result: False|stderr|Traceback", str(outputs))
