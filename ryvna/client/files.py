"""Finding a stored file."""

from ..core.errors import Code
from .calls import Client, Data
from .errors import ClientError


def named(client: Client, name: str, *, shared: bool = False) -> list[Data]:
    """The account's file of exactly that name, or else those that contacts shared."""
    similar, _ = client.listed("file_list", "files", None, query=name, shared_with_me=shared)
    return [file for file in similar if file["name"] == name]


def find(client: Client, id_or_name: str, version_id: str | None = None) -> Data:
    """What `file_get` says of a file. The account's own come before those shared with it."""
    if id_or_name.startswith("fil_"):
        try:
            return client.call("file_get", file_id=id_or_name, version_id=version_id)
        except ClientError as error:
            if error.code != Code.NOT_FOUND.name or not named(client, id_or_name):
                raise
    found = named(client, id_or_name) or named(client, id_or_name, shared=True)
    ids = sorted({file["file_id"] for file in found})
    if not ids:
        raise ClientError(
            f"No stored file is named {id_or_name!r}. `ryvna file list` shows them, and `ryvna file put` adds one."
        )
    if len(ids) > 1:
        raise ClientError(f"Several shared files have that name. Give one of their ids: {', '.join(ids)}.")
    return client.call("file_get", file_id=ids[0], version_id=version_id)
