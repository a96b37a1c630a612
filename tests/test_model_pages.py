"""Who can have the search model downloaded, and when."""

import re

import pytest

from ryvna.core.identity import joining

FORM = {"handle": "zoe", "email": "zoe@example.org", "password": "a long enough password"}


@pytest.mark.parametrize(
    ("make_link", "ticked", "wanted"),
    [(joining.setup_link, True, True), (joining.setup_link, False, False), (joining.invite, True, False)],
)
async def test_only_a_ticked_box_at_setup_asks_for_the_model(server, make_link, ticked, wanted):
    link, model = await server.service.write(make_link), server.service.model
    response = await server.visitor().post(link, data=FORM | ({"model": "on"} if ticked else {}))
    assert response.status_code == 303
    # There is no hub here, so a download that was asked for ends in a problem.
    await server.until(lambda: model.downloaded is None)
    assert (model.problem is not None) == wanted


@pytest.mark.parametrize("box", [{}, {"model": "on"}])
async def test_a_refused_setup_keeps_the_box_as_it_was_and_downloads_nothing(server, box):
    link, model = await server.service.write(joining.setup_link), server.service.model
    refused = await server.visitor().post(link, data=FORM | box | {"password": "short"})
    assert ("checked" in re.search(r'name="model"[^>]*', refused.text)[0]) == bool(box)
    assert (model.downloaded, model.problem) == (None, None)
