/** Host and CUDA memory: allocating it, importing it from an engine, and copying it. */
@NullMarked
package io.kvferry.memory;

import org.jspecify.annotations.NullMarked;
