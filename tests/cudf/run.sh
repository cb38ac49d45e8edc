#!/usr/bin/env bash
# Runs our pool under NVIDIA's own jars, beside their allocators, and prints one table.
#
#   run.sh --cudf JAR --rapids JAR --spark HOME [OPTION VALUE]... [PART]...
#
# Parts run in the order given. With none: tpch overflow check submit churn steady pinning card columns neighbours
# queries.
#
#   tpch      the 22 TPC-H-derived queries, in a table of their own (--rapids, --spark)
#   overflow  the same on small cards, which ballast stands for, without the setup defaults
#   fetch     only the download of their generator and texts, into --data; generate also writes the tables
#   check     cuDF's operations, handler, log and life cycle on our pool (--cudf)
#   churn     churn1k (--cudf)
#   threads   threads16 in a fresh pool (--cudf)
#   steady    threads16 in that and six later states (--cudf)
#   pinning   what a pinned pool's growth costs other threads (--cudf)
#   card      a pool that fills the card (--cudf)
#   columns   pools of 2 to 78 GiB in which every other table is dropped (--cudf)
#   neighbours cudaMalloc beside an idle pool in CUDA_ASYNC mode, on ours and CUDA_ASYNC (--cudf)
#   submit    a query through spark-submit --jars, in a separate executor (--rapids, --spark)
#   queries   queries on generated Parquet (--rapids, --spark)
#   table     only the table
#
#   --subjects  ours,standalone,POOL,ARENA,CUDA_ASYNC
#                                           each has its own JVM; standalone is the rmm-rs jar in place of cuDF's, and
#                                           runs no queries; queries also take cpu, which is plain Spark
#   --setups    defaults,pinned,ours        for tpch: NVIDIA's defaults, those with 4 GiB pinned, our plugin; also cpu
#   --scale     30                          the scale factor of tpch
#   --tpch-queries 1,2,...,22
#   --cards     40,2,1                      the pools of overflow, in GiB; the last one's JVM stays idle too
#   --tasks     16                          Spark's threads in tpch
#   --idle      60                          seconds that tpch's first JVM with our plugin stays after its last query
#   --rounds    3 for tpch, churn and queries, else 1
#   --pools     40,2                        the queries' pools, in GiB; tpch takes the first
#   --queries   scan,join,group,window      one round; scan:16 is sixteen scans
#   --rows      120000000                   line items
#   --checks    all                         or some of managed,cycles,release,owners,refusal,log,handler,tables,
#                                           streams,graphs,pinned
#   --conf      KEY=VALUE                   a further Spark setting; may be repeated
#   --timeout   600                         seconds for each JVM
#   --results   results                     logs, the table, and samples.tsv, which every run adds to
#   --data      data                        Parquet, which is reused, and Spark's temporary files
#
# $JAVA_HOME names the JVM (17 or later). The exit status is 1 if a JVM failed, if a query failed on our pool, or if
# checksums differ.
set -uo pipefail
bundle=$(cd "$(dirname "$0")" && pwd)
cudf='' rapids='' spark='' subjects=ours,standalone,POOL,ARENA,CUDA_ASYNC rounds='' pools=40,2
queries=scan,join,group,window rows=120000000 checks=all timeout=600 results=results data=data
# shellcheck disable=SC2034
setups=defaults,pinned,ours scale=30 tpch_queries=$(seq -s, 22) cards=40,2,1 tasks=16 idle=60
settings=() parts=()

refuse() {
  echo "$1; see --help" >&2
  exit 2
}

# Refuses a list with an item that does not match the pattern.
validate() {
  [[ ${!1}, =~ ^(($2),)+$ ]] || refuse "bad --${1//_/-} '${!1}'"
}

# Makes an option's path absolute.
locate() {
  [[ ${!1} && -e ${!1}$2 ]] || refuse "$part needs --$1${!1:+, and there is no ${!1}$2}"
  printf -v "$1" %s "$(realpath "${!1}")"
}

while [ $# -gt 0 ]; do
  case $1 in
    --help) sed -n '2,/^set /s/^# \?//p' "$0"; exit ;;
    --cudf | --rapids | --spark | --subjects | --rounds | --pools | --queries | --rows | --checks | --conf | \
      --timeout | --results | --data | --setups | --scale | --tpch-queries | --cards | --tasks | --idle)
      [ $# -gt 1 ] || refuse "$1 needs a value"
      option=${1#--}
      if [ "$option" = conf ]; then settings+=(--conf "$2"); else printf -v "${option//-/_}" %s "$2"; fi
      shift ;;
    *) parts+=("$1") ;;
  esac
  shift
done
[ ${#parts[@]} -gt 0 ] || parts=(tpch overflow check submit churn steady pinning card columns neighbours queries)
for part in "${parts[@]}"; do
  case $part in
    check | churn | threads | steady | pinning | card | columns | neighbours) locate cudf '' ;;
    submit | queries | tpch | overflow) locate rapids ''; locate spark /bin/spark-submit ;;
    table | fetch | generate) ;;
    *) refuse "unknown part or option '$part'" ;;
  esac
done
number='[1-9][0-9]*'
validate subjects 'ours|standalone|POOL|ARENA|CUDA_ASYNC|cpu'
validate queries "(scan|join|group|window)(:$number)?"
validate pools "$number"
validate cards "$number"
validate setups 'defaults|pinned|ours|cpu'
validate tpch_queries '[1-9]|1[0-9]|2[0-2]'
[[ $idle =~ ^(0|$number)$ ]] || refuse "bad --idle '$idle'"
for option in rows timeout scale tasks ${rounds:+rounds}; do
  [[ ${!option} =~ ^$number$ ]] || refuse "bad --$option '${!option}'"
done

mkdir -p "$results" "$data" || exit
results=$(realpath "$results") data=$(realpath "$data")
scratch=$(mktemp -d "$data/scratch.XXXXXX") || exit
trap 'rm -rf "$scratch"' EXIT
java=${JAVA_HOME:+$JAVA_HOME/bin/}java
workloads=$bundle/lib/workloads.jar
product=("$bundle"/lib/rmm-rs-cudf-*.jar)
log=$results/jvm.log
failed=0
export SPARK_LOCAL_IP=127.0.0.1 SPARK_LOCAL_HOSTNAME=127.0.0.1 SPARK_LOCAL_DIRS=$scratch/jvm

# Runs a named command. Its output goes to the log, and lines that start with '> ' are shown too.
# SIGQUIT makes a JVM that hangs print its threads before it is killed.
launch() {
  local name=$1 started=$SECONDS status
  shift
  echo "== $name" | tee -a "$log"
  mkdir -p "$scratch/jvm"
  (cd "$results" && exec timeout --signal QUIT --kill-after 2 "$timeout" "$@") </dev/null 2>&1 |
    tee -a "$log" "$scratch/jvm/output" | grep --line-buffered --text '^> '
  status=${PIPESTATUS[0]}
  if [ "$status" = 0 ]; then
    echo "   done in $((SECONDS - started)) s"
  else
    grep --text -E -m 8 '^[^>[:space:]].*(Exception|Error|SIG[A-Z]+ )' "$scratch/jvm/output" | cut -c -400
    echo "   FAILED with status $status after $((SECONDS - started)) of $timeout s; see $log"
    failed=1
  fi
  rm -rf "$scratch/jvm"
  return "$status"
}

on_cudf() {
  local jars=$cudf:$bundle/lib/*
  [ "${subject:-}" != standalone ] || jars=$bundle/standalone/*:$workloads
  launch "$1" "$java" --enable-native-access=ALL-UNNAMED "-Djava.io.tmpdir=$scratch/jvm" "-Drmmrs.bench.cudf=$cudf" \
    -cp "$jars" "${@:2}"
}

# Runs a main class for each subject in turn, in as many JVMs as the first argument says.
measure() {
  local subject round
  for ((round = 0; round < $1; round++)); do
    for subject in ${subjects//,/ }; do
      [ "$subject" = cpu ] || on_cudf "$part on $subject" -XX:+UseG1GC -Xms2g -Xmx2g -XX:+AlwaysPreTouch \
        "-Drmmrs.bench.subject=$subject" "-Drmmrs.bench.samples=$results/samples.tsv" "rmmrs.bench.$2" "${@:3}"
    done
  done
}

churn() { measure 1 Churn1k "${rounds:-3}"; }
threads() { measure "${rounds:-1}" SteadyThreads fresh; }
steady() { measure "${rounds:-1}" SteadyThreads all; }
pinning() { measure "${rounds:-1}" Pinning; }
card() { measure "${rounds:-1}" WholeCard; }
columns() { measure "${rounds:-1}" Columns; }
neighbours() { subjects=ours,CUDA_ASYNC measure "${rounds:-1}" Neighbours; }

check() {
  if [[ ,$checks, =~ ,(all|tables|pinned), ]]; then
    on_cudf "tables without us on ${cudf##*/}" -ea rmmrs.acceptance.TableChecks "$scratch"
  fi
  on_cudf "checks on ${cudf##*/}" -ea "-Djava.library.path=$bundle/native" \
    rmmrs.acceptance.Checks "$scratch" "$checks"
}

# Arguments: a name, a main class, its arguments, '--', and options for spark-submit.
on_spark() {
  local name=$1 main=$2 arguments=()
  shift 2
  while [ "$1" != -- ]; do arguments+=("$1"); shift; done
  # A cluster's worker writes to its Spark home, so it gets one of its own.
  mkdir -p "$scratch/home"
  ln -sfn "$spark/bin" "$spark/jars" -t "$scratch/home"
  SPARK_HOME=$scratch/home launch "$name" "$spark/bin/spark-submit" --class "rmmrs.bench.$main" \
    --conf spark.ui.enabled=false --conf spark.driver.host=127.0.0.1 --conf spark.driver.bindAddress=127.0.0.1 \
    --conf spark.sql.shuffle.partitions=16 --conf spark.sql.adaptive.enabled=false \
    --conf "spark.sql.warehouse.dir=$scratch/jvm/warehouse" "${@:2}" "${settings[@]}" "$workloads" "${arguments[@]}"
}

# Arguments: a name, a subject, a pool in GiB, a main class, and its arguments.
on_local_spark() {
  local name=$1 subject=$2 pool=$3 plugins=com.nvidia.spark.SQLPlugin mode=ASYNC
  case $subject in
    ours) plugins=rmmrs.cudf.RapidsPoolPlugin,$plugins ;;
    POOL) mode=DEFAULT ;;
    ARENA) mode=ARENA ;;
    cpu) plugins='' ;;
  esac
  local properties=("java.io.tmpdir=$scratch/jvm" "rmmrs.bench.subject=$subject"
    "rmmrs.bench.samples=$results/samples.tsv" "rmmrs.bench.clock=$bundle/native/liballocator_clock.so")
  on_spark "$name" "${@:4}" -- --master 'local[16]' --driver-memory 32g \
    --driver-class-path "$rapids:${product[0]}" --driver-java-options "$(printf '"-D%s" ' "${properties[@]}")" \
    --conf "spark.plugins=$plugins" --conf "spark.rapids.memory.gpu.pool=$mode" \
    --conf "spark.rapids.memory.gpu.allocSize=${pool}g" --conf spark.rapids.memory.gpu.minAllocFraction=0 \
    --conf spark.rapids.memory.pinnedPool.size=4g --conf spark.rapids.sql.concurrentGpuTasks=4
}

queries() {
  local tables=$data/tables-$rows writer=CUDA_ASYNC pool subject
  [ "$subjects" != cpu ] || writer=cpu
  # In a JVM of its own, so that no subject starts warmer than another. The orders are written last.
  [ -e "$tables/o/_SUCCESS" ] || on_local_spark "writing $rows rows" $writer 16 Tables "$tables" "$rows" || return
  for pool in ${pools//,/ }; do
    for subject in ${subjects//,/ }; do
      [ "$subject" = standalone ] || on_local_spark "queries in $pool GiB on $subject" "$subject" "$pool" \
        SparkQueries "$tables" "$rows" "$pool" "${rounds:-3}" "$queries"
    done
  done
}

submit() {
  on_spark "spark-submit --jars" ExecutorCheck "$scratch/jvm/tables" -- --master 'local-cluster[1,4,4096]' \
    --executor-memory 4g --jars "$rapids,${product[0]}" --conf spark.deploy.maxExecutorRetries=1 \
    --conf spark.plugins=rmmrs.cudf.RapidsPoolPlugin,com.nvidia.spark.SQLPlugin
  cat "$scratch"/home/work/*/*/std{out,err} >"$results/executor.log"
  rm -rf "$scratch/home"
  # Our jar's name is in the log whether or not the plugin ran, so paths do not count.
  if ! sed -E 's#[^ ]*(/[^ ]*rmm-rs|rmm-rs[^ ]*\.jar)[^ ]*##g' "$results/executor.log" | grep --text rmm-rs; then
    echo "   FAILED: no line of $results/executor.log names rmm-rs"
    failed=1
  fi
}

table() { :; }

# shellcheck source=/dev/null
source "$bundle/tpch.sh"

for part in "${parts[@]}"; do "$part"; done
if [ -e "$results/samples.tsv" ]; then
  "$java" -cp "$workloads" rmmrs.bench.table.Comparison "$results/samples.tsv" | tee "$results/table.md" || failed=1
fi
if [ -e "$results/tpch.tsv" ]; then
  "$java" -cp "$workloads" rmmrs.bench.table.Headline "$results/tpch.tsv" | tee "$results/tpch.md" || failed=1
fi
exit $failed
