"""The maintainers' tools, which are not in the wheel: vendor the schemas, collect op lists, compile the kernel."""
