/** Where a pool keeps each cell, and the planner that pairs two pools. Pure arithmetic. */
@NullMarked
package io.kvferry.layout;

import org.jspecify.annotations.NullMarked;
