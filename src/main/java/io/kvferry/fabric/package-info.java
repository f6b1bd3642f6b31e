/** libfabric's endpoints, reached through the C shim. */
@NullMarked
package io.kvferry.fabric;

import org.jspecify.annotations.NullMarked;
