/** The command line. */
@NullMarked
package io.kvferry.cli;

import org.jspecify.annotations.NullMarked;
