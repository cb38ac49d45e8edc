/**
 * Survives a full device. A {@link rmmrs.spill.SpillStore} moves idle buffers to host memory and disk, and a
 * {@link rmmrs.spill.MemoryTask} waits, rolls back and splits its work when that is not enough.
 */
package rmmrs.spill;
