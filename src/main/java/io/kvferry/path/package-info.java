/** The two ways in which bytes cross the fabric, direct and packed, and the choice between them. */
@NullMarked
package io.kvferry.path;

import org.jspecify.annotations.NullMarked;
