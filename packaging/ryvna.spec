# PyInstaller's recipe for the folder that pack.py turns into one file.

from importlib.metadata import distribution, packages_distributions
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

# Commands are imported by name, and compiled code hides its imports.
HIDDEN = ["ryvna", "ryvna_web", "attr", "msgspec"]
# Libraries mention these, but Ryvna never reaches them.
UNUSED = """
    _pytest certifi charset_normalizer fsspec google greenlet hf_xet httpcore httpx huggingface_hub hypothesis
    IPython matplotlib mypy numpy.f2py numpy.testing onnxruntime.tools onnxruntime.transformers PIL pip
    pkg_resources pydantic.mypy pytest readline requests setuptools sqlite3 tkinter tqdm tzdata uvicorn
""".split()


def licences(modules):
    owners = packages_distributions()
    for name in {owner for module in modules for owner in owners.get(module.partition(".")[0], [])}:
        for file in distribution(name).files:
            if file.name.upper().startswith(("LICEN", "COPYING", "NOTICE", "THIRDPARTYNOTICES")):
                yield f"licences/{name}/{file}", str(file.locate()), "DATA"
    yield "licences/ryvna/LICENSE", str(Path(SPECPATH).parent / "LICENSE"), "DATA"


found = Analysis(
    ["entry.py"],
    hiddenimports=[module for package in HIDDEN for module in collect_submodules(package)],
    datas=collect_data_files("ryvna") + collect_data_files("ryvna_web"),
    excludes=UNUSED,
)
# Python's module has all of onnxruntime in it, and this is a second copy, for C programs.
binaries = [entry for entry in found.binaries if "libonnxruntime.so" not in entry[0]]
datas = [entry for entry in found.datas if "libonnxruntime.so" not in entry[0]]
# UTF-8 mode, since a service may have no locale.
options = [("X utf8", None, "OPTION")]
# These hooks would slow every command, for the sake of features that Ryvna does not use.
scripts = [entry for entry in found.scripts if entry[0] not in ("pyi_rth_multiprocessing", "pyi_rth_pkgutil")]
program = EXE(PYZ(found.pure), scripts, options, exclude_binaries=True, name="ryvna", upx=False)
COLLECT(program, binaries, datas, list(licences(name for name, *_ in found.pure)), name="ryvna", upx=False)
