/** The ways in which bytes reach a pull, direct, packed and mapped, and the choice between them. */
@NullMarked
package io.kvferry.path;

import org.jspecify.annotations.NullMarked;
