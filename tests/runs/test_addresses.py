"""The address on which the coordinator of a multi-host run listens."""

import socket
from types import SimpleNamespace
from unittest import mock

import jax
import psutil
import pytest

from gemjax import cli

INTERFACE_ADDRESSES = ("10.0.0.2", "10.1.0.2", "fd00::2")
SLURM_VARIABLES = {"JOB_ID": "0", "STEP_NODELIST": "node[0-1]", "NTASKS": "2", "PROCID": "0", "LOCALID": "0"}
MANUAL_OPTIONS = ["--processes=2", "--process-id=0", "--coordinator"]


class InitializeCalledError(BaseException):
    """Stops the command at the call that would open a socket."""


@pytest.fixture
def get_bind_endpoint(monkeypatch):
    """A function that runs `gemjax train` on a mock host. It returns the endpoint, or None if the input is refused."""
    interfaces = {"eth0": [SimpleNamespace(address=address) for address in INTERFACE_ADDRESSES]}
    initialize = mock.Mock(side_effect=InitializeCalledError)
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: interfaces)
    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    for name, value in SLURM_VARIABLES.items():
        monkeypatch.setenv(f"SLURM_{name}", value)

    def run_until_initialize(options, resolved_addresses):
        address_infos = [(0, 0, 0, "", (address, 0)) for address in resolved_addresses]
        monkeypatch.setattr(socket, "getaddrinfo", mock.Mock(return_value=address_infos))
        try:
            exit_status = cli.main(["train", "dms", "--out=unused", *options])
        except InitializeCalledError:
            return initialize.call_args.kwargs["coordinator_bind_address"]
        assert exit_status == 2
        return None

    return run_until_initialize


@pytest.mark.parametrize(
    "coordinator, resolved_addresses, expected",
    [
        pytest.param("node0:7000", ["10.0.0.2"], "10.0.0.2:7000", id="name"),
        pytest.param("node0:7000", ["127.0.1.1", "fd00::2", "10.0.0.2"], "10.0.0.2:7000", id="ipv4_preferred"),
        pytest.param("node0:7000", ["fd00::2"], "[fd00::2]:7000", id="ipv6_only"),
        pytest.param("10.1.0.2:7000", ["10.1.0.2"], "10.1.0.2:7000", id="ipv4_literal"),
        pytest.param("[::1]:7000", ["::1"], "[::1]:7000", id="ipv6_literal"),
        pytest.param("localhost:7000", ["::1", "127.0.0.1"], "127.0.0.1:7000", id="localhost"),
    ],
)
def test_coordinator_binds_to_one_address(coordinator, resolved_addresses, expected, get_bind_endpoint):
    assert get_bind_endpoint([*MANUAL_OPTIONS, coordinator], resolved_addresses) == expected


@pytest.mark.parametrize(
    "host, resolved_addresses",
    [
        pytest.param("node0", ["127.0.1.1"], id="loopback_only"),
        pytest.param("node0", ["10.0.0.2", "10.1.0.2"], id="two_interfaces"),
        pytest.param("node1", ["10.0.0.3"], id="other_host"),
        pytest.param("0.0.0.0", ["0.0.0.0"], id="wildcard"),
    ],
)
def test_undeterminable_bind_address_is_refused(host, resolved_addresses, get_bind_endpoint, capsys):
    assert get_bind_endpoint([*MANUAL_OPTIONS, f"{host}:7000"], resolved_addresses) is None
    assert f"{host} resolves to {resolved_addresses[0]}" in capsys.readouterr().err


@pytest.mark.parametrize("coordinator", ["node0", "node0:port", ":7000", "node0:70000"])
def test_malformed_coordinator_is_refused(coordinator, get_bind_endpoint, capsys):
    assert get_bind_endpoint([*MANUAL_OPTIONS, coordinator], ["10.0.0.2"]) is None
    assert "expected HOST:PORT" in capsys.readouterr().err


@pytest.mark.parametrize(
    "node_count, address, expected",
    [
        pytest.param("2", "10.0.0.2", "10.0.0.2:61440", id="two_nodes"),
        pytest.param("2", "127.0.1.1", None, id="two_nodes_loopback"),
        pytest.param("1", "127.0.1.1", "127.0.1.1:61440", id="one_node_loopback"),
    ],
)
def test_slurm_coordinator_uses_loopback_only_on_one_node(
    node_count, address, expected, get_bind_endpoint, monkeypatch
):
    monkeypatch.setenv("SLURM_STEP_NUM_NODES", node_count)
    assert get_bind_endpoint(["--distributed"], [address]) == expected
