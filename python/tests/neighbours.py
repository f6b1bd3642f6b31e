"""What the tests of the mapped path share."""

from support import WAIT_S, eventually, get_json

SAME_HOST = "--kvferry.same-host=true"


def loans_of(lender, borrower):
    lent, borrowed = (get_json(f"{node.url}/v1/node")["same_host"] for node in (lender, borrower))
    return borrowed["borrowed"], lent["lent"]


def mapped_pull(prefill, decode, source, target):
    """Pulls one token until that takes the mapped path."""

    def is_mapped():
        offer = prefill.offer(source, [0], tokens=1)
        pull = decode.pull(target, [0], offer.source)
        assert (pull.wait(WAIT_S), offer.wait(WAIT_S)) == ("done", "released"), pull.error
        return pull.path == "mapped"

    eventually(is_mapped)
