"""A PySpark application that prints name=value findings for ClusterTest."""

from pyspark.sql import SparkSession
from pyspark.sql.functions import expr, udf
from pyspark.sql.types import LongType


def worker_limit(_):
    import rmm_rs

    rmm_rs.free(rmm_rs.allocate(256))
    return rmm_rs.counters().pool_maximum_bytes


spark = SparkSession.builder.getOrCreate()
spark.udf.registerJavaFunction("on_device", "rmmrs.spark.DeviceFunction", LongType())
spark.udf.registerJavaFunction("on_heap", "rmmrs.spark.DeviceFunction$OnHeap", LongType())
seeds = spark.range(0, 4, 1, 2)
on_device = seeds.select(expr("on_device(id)").alias("value"))

print("heap", [row[0] for row in seeds.select(expr("on_heap(id)")).collect()], sep="=")
same = udf(lambda value: value, LongType())
print("udf", [row[0] for row in on_device.select(same("value")).collect()], sep="=")
print("map", on_device.rdd.map(lambda row: row.value).collect(), sep="=")
print("pipe", on_device.rdd.map(lambda row: row.value).pipe("cat").map(int).collect(), sep="=")
print("worker limit", spark.sparkContext.parallelize([0], 1).map(worker_limit).first(), sep="=")
spark.stop()
