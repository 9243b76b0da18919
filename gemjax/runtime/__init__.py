"""Process-level support: devices, hosts, resource limits, XLA hints and error types."""
