"""A few rounds of the soak, so that its clients keep up with the product."""

import sys

import pytest

from bench import servers, soak
from bench.errors import BenchError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def test_the_soak_runs_until_the_server_logs_an_error(tmp_path):
    with servers.start_ryvna(tmp_path) as server:
        rounds = soak._soak(server, until=0)
        for _ in range(3):
            memory, descriptors, threads, _ = next(rounds)
            assert min(memory, descriptors, threads) > 1
        with (tmp_path / "ryvna.log").open("a") as log:
            log.write("2027-01-01 00:00:00,000 ERROR ryvna: A fault\n")
        with pytest.raises(BenchError, match="logged an error"):
            next(rounds)
