/** Host, CUDA and ROCm memory: allocating it, importing an engine's, exporting it for a NIC, and copying it. */
@NullMarked
package io.kvferry.memory;

import org.jspecify.annotations.NullMarked;
