/**
 * Loading, settings, monitoring, and what the library shares with the spill jar. This is no API. It names no class of
 * {@code ai.rapids.cudf}, so it works beside NVIDIA's.
 */
package rmmrs.internal;
