"""What runs on each host, and the wire protocol.

The engine sends this package over the connection, so it must run on Python 3.9 with the standard library
alone. Every host pays for its imports at every launch: `typing`, `asyncio`, `subprocess` and `dataclasses`
stay out, which is why TYPE_CHECKING is spelled by hand here.
"""
