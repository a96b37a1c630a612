"""`pack.py FOLDER FILE` joins launcher.sh and PyInstaller's folder into one executable."""

import hashlib
import io
import subprocess
import sys
import tarfile
from pathlib import Path

PARTS = 4
UNSTRIPPED = [
    "libpython*",
    "lib-dynload/*.so",
    "Stemmer*.so",
    "_regex*.so",
    "_yaml*.so",
    "lmdb/*.so",
    "_rust*.so",
]


def strip(folder: Path) -> None:
    """Only those with much to lose. Stripping breaks some others, such as numpy's."""
    libraries = [library for pattern in UNSTRIPPED for library in folder.rglob(pattern)]
    subprocess.run(["strip", "--strip-unneeded", *libraries], check=True)


def build_name(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        digest.update(bytes(path.relative_to(folder)) + hashlib.sha256(path.read_bytes()).digest())
    return f"ryvna-{digest.hexdigest()[:16]}"


def shares(folder: Path) -> list[list[Path]]:
    """Of about equal size. Each has every folder, so that none waits for another."""
    paths = sorted([folder, *folder.rglob("*")])
    folders = [path for path in paths if path.is_dir() and not path.is_symlink()]
    parts = [list(folders) for _ in range(PARTS)]
    for path in sorted((path for path in paths if path not in folders), key=size, reverse=True):
        min(parts, key=lambda part: sum(map(size, part))).append(path)
    return parts


def size(path: Path) -> int:
    return path.lstat().st_size


def archive(folder: Path, paths: list[Path], name: str) -> bytes:
    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=6) as tar:
        for path in paths:
            tar.add(path, name / path.relative_to(folder), recursive=False, filter=anonymous)
    return packed.getvalue()


def pack(folder: Path, target: Path) -> None:
    strip(folder)
    name = build_name(folder)
    script = Path(__file__).with_name("launcher.sh").read_text(encoding="utf-8")
    script = script.replace("@BUILD@", name).replace("@SCRIPT_LINES@", str(script.count("\n")))
    parts = [archive(folder, paths, name) for paths in shares(folder)]
    script = script.replace("@PART_SIZES@", " ".join(str(len(part)) for part in parts))
    target.write_bytes(b"".join([script.encode(), *parts]))
    target.chmod(0o755)


if __name__ == "__main__":
    pack(Path(sys.argv[1]), Path(sys.argv[2]))
