/** The protocol between nodes: addresses, messages, the handshake and liveness. */
@NullMarked
package io.kvferry.peer;

import org.jspecify.annotations.NullMarked;
