"""Files: the lists, one file's page, uploading and the trash."""

import quart

from . import details, listing, trash, uploading

blueprint = quart.Blueprint("files", __name__, url_prefix="/files")
for _part in (listing, uploading, trash, details):
    blueprint.register_blueprint(_part.blueprint)
