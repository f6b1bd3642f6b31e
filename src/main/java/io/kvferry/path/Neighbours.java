package io.kvferry.path;

import io.kvferry.peer.Addresses;
import io.kvferry.pool.Pool;
import java.util.Optional;

/** The nodes on this host, whose pools this one can map. */
public interface Neighbours {
    Neighbours NONE = (_, _, _) -> Optional.empty();

    /**
     * Never blocks. A pool that is not mapped yet may be by the next call, and its pulls cross the fabric until then.
     *
     * @param revision the latest of the source's pool that is known here
     * @return a loan that the caller must {@linkplain Loan#release release}
     */
    Optional<Loan> borrow(Addresses.Source source, int revision, Pool target);
}
