"""KVFerry, NIXL and Mooncake, side by side."""
