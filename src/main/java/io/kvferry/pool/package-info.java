/** Pools, and who holds which of their blocks. */
@NullMarked
package io.kvferry.pool;

import org.jspecify.annotations.NullMarked;
