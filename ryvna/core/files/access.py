"""Which files and versions an account may see."""

from ..errors import RyvnaError, not_found
from ..identity.records import Actor
from .records import FILES, VERSIONS, File, Version


def no_such_file() -> RyvnaError:
    return not_found("file or version", "file_list and file_get show the ids.")


def own_file(actor: Actor, file_id: str) -> File:
    file = FILES.get(actor.tx, (actor.account.id, file_id))
    if file is None or file.trashed_at:
        raise no_such_file()
    return file


def readable_version(actor: Actor, file_id: str, version_id: str | None) -> Version:
    """That version of the file, or else its newest."""
    file = own_file(actor, file_id)
    version = VERSIONS.get(actor.tx, (version_id or file.current_version_id,))
    if version is None or version.file_id != file.id:
        raise no_such_file()
    return version
