"""`pack.py FOLDER FILE` joins launcher.sh and PyInstaller's folder into one executable."""

import hashlib
import io
import subprocess
import sys
import tarfile
from pathlib import Path


def strip(folder: Path) -> None:
    """Only Python's own libraries: those of wheels come stripped, and stripping them again breaks some."""
    libraries = [*folder.rglob("libpython*"), *folder.rglob("lib-dynload/*.so")]
    subprocess.run(["strip", "--strip-unneeded", *libraries], check=True)


def build_name(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        digest.update(bytes(path.relative_to(folder)) + hashlib.sha256(path.read_bytes()).digest())
    return f"ryvna-{digest.hexdigest()[:16]}"


def archive(folder: Path, name: str) -> bytes:
    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=6) as tar:
        tar.add(folder, name, filter=anonymous)
    return packed.getvalue()


def pack(folder: Path, target: Path) -> None:
    strip(folder)
    name = build_name(folder)
    script = Path(__file__).with_name("launcher.sh").read_text(encoding="utf-8")
    script = script.replace("@BUILD@", name).replace("@ARCHIVE_LINE@", str(script.count("\n") + 1))
    target.write_bytes(script.encode() + archive(folder, name))
    target.chmod(0o755)


if __name__ == "__main__":
    pack(Path(sys.argv[1]), Path(sys.argv[2]))
