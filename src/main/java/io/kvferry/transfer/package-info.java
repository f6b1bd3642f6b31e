/** The offer and pull state machines. The conductor thread owns all of their state. */
@NullMarked
package io.kvferry.transfer;

import org.jspecify.annotations.NullMarked;
