/** Publishes the figures of rmm-rs through Micrometer. See {@link rmmrs.micrometer.RmmMetrics}. */
package rmmrs.micrometer;
