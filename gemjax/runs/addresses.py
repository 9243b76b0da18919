"""Selection of the single IP address on which a process of a multi-host run listens."""

import ipaddress
import socket

import psutil

from gemjax.runtime.errors import InputError

MAX_PORT = 65535

ADDRESS_HINT = (
    "Give the IP address at which the other hosts reach process 0, as --coordinator ADDRESS:PORT or, with "
    "--distributed, as JAX_COORDINATOR_ADDRESS=ADDRESS:PORT. If all processes are on one host, give localhost."
)


def parse_endpoint(endpoint: str) -> tuple[str, int]:
    """Split an endpoint into its host and port.

    Args:
        endpoint: `HOST:PORT`, where an IPv6 host is in brackets.

    Returns:
        The host, without brackets, and the port.

    Raises:
        InputError: If the host is missing or the port is invalid.
    """
    host, _, port = endpoint.rpartition(":")
    if not host or not port.isdecimal() or not 1 <= int(port) <= MAX_PORT:
        raise InputError(f"coordinator {endpoint!r}: expected HOST:PORT, with a port from 1 to {MAX_PORT}.")
    return host.strip("[]"), int(port)


def resolve_bind_endpoint(coordinator: str, is_single_host: bool) -> str:
    """Resolve the coordinator's endpoint to the one address of this host on which it should listen.

    A host's own name often resolves to 127.0.1.1 on that host only, where other hosts could not reach it. A name other
    than `localhost` may therefore resolve to a loopback address only if `is_single_host`. IPv4 is preferred to IPv6.

    Args:
        coordinator: `HOST:PORT`, where `HOST` is a name or an address of this host.
        is_single_host: Whether all processes are known to run on this host.

    Returns:
        `ADDRESS:PORT`, where an IPv6 address is in brackets.

    Raises:
        InputError: If `coordinator` does not resolve to exactly one usable address.
    """
    host, port = parse_endpoint(coordinator)
    resolved_addresses = [ipaddress.ip_address(address) for address in _resolve_host(host, port)]
    is_loopback_allowed = is_single_host or host == "localhost" or _is_ip_address(host)
    local_addresses = _list_local_addresses()

    def is_usable(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bool:
        return is_loopback_allowed if address.is_loopback else str(address) in local_addresses

    usable_addresses = [address for address in resolved_addresses if is_usable(address)]
    ipv4_addresses = [address for address in usable_addresses if address.version == 4]
    candidates = ipv4_addresses or usable_addresses
    if len(candidates) != 1:
        raise InputError(
            f"coordinator {coordinator!r}: cannot determine the address to listen on. {host} resolves to "
            f"{', '.join(map(str, resolved_addresses))}, but must resolve to exactly one non-loopback address of this "
            f"host. {ADDRESS_HINT}"
        )
    [address] = candidates
    return f"{address}:{port}" if address.version == 4 else f"[{address}]:{port}"


def find_source_address(coordinator: str) -> str:
    """Find the address from which this host reaches the coordinator. No packet is sent to the coordinator.

    Args:
        coordinator: `HOST:PORT`.

    Returns:
        The IP address of the local interface on the route to `coordinator`.

    Raises:
        InputError: If `coordinator` is malformed or its host does not resolve.
    """
    host, port = parse_endpoint(coordinator)
    address = min(_resolve_host(host, port), key=_is_ipv6_address)  # IPv4 first, as in `resolve_bind_endpoint`
    family = socket.AF_INET6 if _is_ipv6_address(address) else socket.AF_INET
    with socket.socket(family, socket.SOCK_DGRAM) as udp_socket:
        udp_socket.connect((address, port))  # for UDP, this only selects the route
        return udp_socket.getsockname()[0]


def _resolve_host(host: str, port: int) -> list[str]:
    """Return the distinct IP addresses of `host`, in the resolver's order."""
    try:
        address_infos = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise InputError(f"coordinator host {host!r} does not resolve ({error}). {ADDRESS_HINT}") from None
    addresses = [str(socket_address[0]) for *_, socket_address in address_infos]
    return list(dict.fromkeys(addresses))


def _list_local_addresses() -> list[str]:
    """Return the addresses of all network interfaces of this host."""
    addresses: list[str] = []
    for interface_entries in psutil.net_if_addrs().values():
        addresses.extend(entry.address for entry in interface_entries)
    return addresses


def _is_ipv6_address(address: str) -> bool:
    return ":" in address


def _is_ip_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
