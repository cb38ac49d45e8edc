/** The Spark plugin: {@code spark.plugins=rmmrs.spark.RmmPlugin}. */
package rmmrs.spark;
