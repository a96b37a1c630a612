"""Which files and versions an account may see: its own, and the versions granted to it."""

from ..errors import RyvnaError, not_found
from ..identity.records import Actor
from . import grants
from .records import FILES, VERSIONS, File, Version


def no_such_file() -> RyvnaError:
    return not_found("file or version", "file_list and file_get show the ids.")


def find_own(actor: Actor, file_id: str) -> File | None:
    file = FILES.get(actor.tx, (actor.account.id, file_id))
    return file if file and not file.trashed_at else None


def own_file(actor: Actor, file_id: str) -> File:
    file = find_own(actor, file_id)
    if file is None:
        raise no_such_file()
    return file


def own_version(actor: Actor, version_id: str) -> Version:
    version = VERSIONS.get(actor.tx, (version_id,))
    if version is None or find_own(actor, version.file_id) is None:
        raise no_such_file()
    return version


def readable_version(actor: Actor, file_id: str, version_id: str | None) -> Version:
    """That version of the file, or else the newest that the account may see."""
    tx, file = actor.tx, find_own(actor, file_id)
    if version_id is None and file:
        version_id = file.current_version_id
    elif version_id is None and (newest := next(grants.versions_of(tx, actor.account.id, file_id), None)):
        version_id = newest.version_id
    version = VERSIONS.get(tx, (version_id,)) if version_id else None
    if (
        version
        and version.file_id == file_id
        and (file or grants.covers(tx, actor.account.id, file_id, version.number))
    ):
        return version
    raise no_such_file()
