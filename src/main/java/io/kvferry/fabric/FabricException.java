package io.kvferry.fabric;

/** libfabric is missing or refused something. The message is meant for the operator. */
public final class FabricException extends RuntimeException {
    FabricException(String message) {
        super(message);
    }
}
