package io.kvferry.fabric;

/** A provider on one of this host's addresses. */
public interface Fabric {
    String provider();

    Endpoint openEndpoint();
}
