package io.kvferry.path;

import java.util.Optional;
import java.util.function.Function;

/**
 * How one slice will reach a pull's blocks. It has been checked, and nothing moves until it is started.
 *
 * @param path as a pull shows it
 * @param reason why it is packed; empty if it is not
 * @param chunkBytes of the plan, should it be packed or audited
 * @param toAudit once it has arrived, where the other paths are checked
 */
public record Course(
        String path, String reason, int chunkBytes, Optional<Cargo> toAudit, Function<Flow.Listener, Flow> starter) {}
