"""File system and bucket access: paths, atomic writes, leases and delimited text files."""
