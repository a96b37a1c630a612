"""The real search model, downloaded once into pytest's cache."""

import os
import shutil

import pytest

from ryvna.core.errors import RyvnaError
from ryvna.core.search import index
from ryvna.service.model import model_files
from ryvna_storage.disk import locked

from .client import answer, relay


@pytest.fixture(scope="session")
def model_folder(request):
    cache = request.config.cache.mkdir("search")
    try:
        # A second worker's download would replace the files while the first reads them.
        with locked(cache):
            if not model_files.is_installed(cache):
                model_files.install(cache, None, lambda done: None)
    except RyvnaError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(error.message)
    return model_files.folder_in(cache)


@pytest.fixture
def hub(model_folder, monkeypatch):
    """A stand-in for Hugging Face, which redirects as that does. `hub.alter` changes what it serves."""

    def serve(request, _):
        name = request.path.rpartition("/")[2]
        if "/resolve/" in request.path:
            return answer(302, location=f"/storage/{name}")
        return answer(200, site.alter((model_folder / name).read_bytes()))

    with relay(None, serve) as site:
        site.alter = lambda data: data
        monkeypatch.setenv("HF_ENDPOINT", site.url)
        yield site


async def add_model(server, model_folder):
    shutil.copytree(model_folder, model_files.folder_in(server.folder))
    await server.service.model.refresh()
    assert server.service.runtime.meaning


async def embedded(server):
    """Return once no memory waits for the model."""

    def done():
        with server.service.store.read() as tx:
            return index.unembedded(tx, model_files.NAME) == 0

    await server.until(done)
