from ipaddress import ip_address

import ifaddr
import pytest

from .owner import Owner
from .sandbox import Sandbox


@pytest.fixture(autouse=True)
def _loopback_only():
    """These programs call their makers when they can."""
    addresses = [ip.ip if ip.is_IPv4 else ip.ip[0] for each in ifaddr.get_adapters() for ip in each.ips]
    if not all(ip_address(address).is_loopback for address in addresses):
        pytest.fail("Run these with `make test-clients`, which cuts them off from the network.")


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path / "home")


@pytest.fixture
def owner(installation):
    return Owner(installation)
