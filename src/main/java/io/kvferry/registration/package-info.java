/** Gives pools' memory to NICs: the region cache, the strategies, their self-test, and what to say when they fail. */
@NullMarked
package io.kvferry.registration;

import org.jspecify.annotations.NullMarked;
