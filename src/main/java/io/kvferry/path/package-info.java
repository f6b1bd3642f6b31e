/** The ways in which a plan's bytes cross the fabric. */
@NullMarked
package io.kvferry.path;

import org.jspecify.annotations.NullMarked;
