/** REST, the peer and attach sockets, and configuration. The only Spring code. */
@NullMarked
package io.kvferry.api;

import org.jspecify.annotations.NullMarked;
