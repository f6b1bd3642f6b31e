"""The engine's side of KVFerry: attach KV memory to a sidecar in place, then offer and pull its blocks."""

from kvferry._client import Client
from kvferry._errors import KVFerryError
from kvferry._groups import Group, Section
from kvferry._host import shared_array
from kvferry._pool import Pool
from kvferry._transfers import Offer, Pull, Transfer

__all__ = ["Client", "Group", "KVFerryError", "Offer", "Pool", "Pull", "Section", "Transfer", "shared_array"]
