/** libfabric's providers, domains and endpoints, reached through the C shim, and where their NICs sit in the host. */
@NullMarked
package io.kvferry.fabric;

import org.jspecify.annotations.NullMarked;
