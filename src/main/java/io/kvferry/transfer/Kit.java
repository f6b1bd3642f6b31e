package io.kvferry.transfer;

import io.kvferry.path.Neighbours;
import io.kvferry.path.Transport;

/** What reads and pulls work with. */
record Kit(
        Transport transport,
        Neighbours neighbours,
        Timeline timeline,
        Partners partners,
        Quotas quotas,
        Journal journal) {}
