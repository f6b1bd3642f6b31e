package io.kvferry.transfer;

import io.kvferry.pool.Pool;
import org.jspecify.annotations.Nullable;

/** An offer or a pull that is not yet final. {@code S} is how callers see it. */
interface Transfer<S> {
    Pool pool();

    S status();

    /** The cause is null when a caller asked for it. */
    void cancel(@Nullable Failure cause);
}
