"""Whatever is sent to the REST routes, the answer is no server error and fits the OpenAPI document."""

import json
import os
import re
import sys
from collections import defaultdict
from pathlib import Path

import pytest
import schemathesis
import trio

from ryvna.core.catalog import OPERATIONS

from .support.server import running_server
from .test_isolation import CALLS, arguments_for, befriend, furnish, owned

SCHEMATHESIS = Path(sys.executable).with_name("schemathesis")
CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
)


@pytest.fixture
async def server(tmp_path):
    """Without a rate limit, whose refusals would hide the answers to be checked."""
    async with running_server(tmp_path / "data", rate_limit=0) as running:
        yield running


@pytest.fixture
async def furnished(server):
    furnished = await furnish(server, "ana", "tea")
    await befriend(server, "ben", "ana")
    return furnished


def configuration(things):
    """TOML that has real ids sent more often than not, and keeps the key out of the command line."""
    real = defaultdict(list)
    for _, _, template in CALLS:
        for name in owned(template):
            if isinstance(value := things.get(template[name]), str) and value not in real[name]:
                real[name].append(value)
    lines = ['headers.Authorization = "Bearer ${KEY}"']
    for name, values in real.items():
        lines.append(f"dictionaries.{name}.values = {json.dumps(values)}")
        for place in (name, f"body.{name}"):
            lines.append(f'parameters."{place}" = {{ dictionary = "{name}", probability = 0.7 }}')
    return "\n".join(lines)


async def test_generated_requests_get_no_server_error_and_only_documented_answers(
    server, furnished, tmp_path
):
    ana, things = furnished
    await ana.call("connection_listen", receiver_lease_id=things.pop("lease"), release=True)
    (tmp_path / "schemathesis.toml").write_text(configuration(things))
    server.service.closing = True  # No call is held for its wait_seconds.
    done = await trio.run_process(
        [
            *(SCHEMATHESIS, "--config-file=schemathesis.toml", "run", f"{server.url}/api/v1/openapi.json"),
            *(f"--checks={','.join(CHECKS)}", "--phases=coverage,fuzzing", "--max-examples=100", "--seed=1"),
            *("--generation-database=none", "--suppress-health-check=all", "--no-shrink", "--no-color"),
        ],
        cwd=tmp_path,
        env=os.environ | {"KEY": ana.key},
        capture_stdout=True,
        check=False,
    )
    report = done.stdout.decode()
    assert done.returncode == 0, report
    assert int(re.search(r"Tested: (\d+)", report)[1]) >= len(OPERATIONS)
    assert (await ana.call("account_get"))["usage"]["memories"] > 2, "the key was used"


@pytest.mark.parametrize(("operation", "_", "template"), CALLS, ids=[call[0] for call in CALLS])
async def test_a_success_and_its_replay_fit_the_document(server, furnished, operation, _, template):
    """Generated requests seldom get every argument right at once."""
    ana, things = furnished
    document = schemathesis.openapi.from_dict((await server.http.get("/api/v1/openapi.json")).json())
    arguments = await arguments_for(ana, things, operation, template)
    keyed = "idempotency_key" in OPERATIONS[operation].signature.names
    for _ in range(1 + keyed):
        response = await ana.rest(operation, **arguments, **({"idempotency_key": "once"} if keyed else {}))
        assert response.status_code == 200, response.text
        document.find_operation_by_id(operation).validate_response(response)
