package io.kvferry.path;

import java.util.function.Function;

/**
 * How one slice will reach a pull's blocks. It has been checked, and nothing moves until it is started.
 *
 * @param path as a pull shows it
 * @param reason why that is not the direct path; empty if it is
 * @param chunkBytes of the plan, should it be packed now or later
 */
public record Course(String path, String reason, int chunkBytes, Function<Flow.Listener, Flow> starter) {}
