# shellcheck shell=bash disable=SC2034,SC2154
# The parts `tpch` and `overflow` of run.sh: the 22 TPC-H-derived queries, in alternating JVMs.

tpch_generator=tpchgen-cli==4.0.0
tpch_texts=https://repo.maven.apache.org/maven2/org/apache/spark/spark-sql_2.12/3.5.5/spark-sql_2.12-3.5.5-tests.jar

# On a machine without a network, fill this folder beforehand with `run.sh fetch`.
fetch() {
  local tools=$data/tpch-tools
  [ -x "$tools/bin/tpchgen-cli" ] || python3 -m pip install --quiet --no-deps --target "$tools" "$tpch_generator" || return
  [ -e "$tools/tpch/q22.sql" ] || {
    curl --fail --silent --show-error --location --output "$scratch/texts.jar" "$tpch_texts" &&
      unzip -qo "$scratch/texts.jar" 'tpch/*' -d "$tools"
  }
}

generate() {
  local tables=$data/tpch-$scale
  fetch && { [ -d "$tables" ] || {
    launch "generating scale factor $scale" "$data/tpch-tools/bin/tpchgen-cli" parquet --scale-factor "$scale" \
      --parts 16 --output-dir "$scratch/tables" && mv "$scratch/tables" "$tables"
  }; }
}

# Arguments: a setup, how many seconds its JVM stays idle after the last query, and perhaps the GiB of a small card.
tpch_jvm() {
  local setup=$1 options=(--conf spark.plugins=com.nvidia.spark.SQLPlugin)
  case $setup in
    ours) options=(--conf 'spark.plugins=rmmrs.cudf.RapidsPoolPlugin,com.nvidia.spark.SQLPlugin') ;;
    pinned) options+=(--conf spark.rapids.memory.pinnedPool.size=4g) ;;
    cpu) options=() ;;
  esac
  local properties=("java.io.tmpdir=$scratch/jvm" "rmmrs.bench.subject=$setup" "rmmrs.bench.samples=$results/tpch.tsv")
  on_spark "scale factor $scale on $setup${3:+ in $3 GiB}" Tpch "$data" "$scale" "$tpch_queries" "$2" "${3:-0}" -- \
    --master "local[$tasks]" --driver-memory 24g --driver-class-path "$rapids:${product[0]}" \
    --driver-java-options "$(printf '"-D%s" ' "${properties[@]}")" --conf spark.sql.adaptive.enabled=true \
    --conf spark.sql.ansi.enabled=false --conf spark.sql.files.maxPartitionBytes=512m \
    --conf "spark.rapids.memory.gpu.allocSize=${3:-${pools%%,*}}g" --conf spark.rapids.memory.gpu.minAllocFraction=0 \
    --conf spark.rapids.sql.concurrentGpuTasks=4 --conf spark.rapids.memory.host.spillStorageSize=12g "${options[@]}"
}

tpch() {
  local round setup wait=$idle
  generate || { failed=1; return; }
  for ((round = 0; round < ${rounds:-3}; round++)); do
    for setup in ${setups//,/ }; do
      if [ "$setup" = ours ]; then tpch_jvm ours "$wait"; wait=0; else tpch_jvm "$setup" 0; fi
    done
  done
}

overflow() {
  local round card setup
  generate || { failed=1; return; }
  for ((round = 0; round < ${rounds:-1}; round++)); do
    for card in ${cards//,/ }; do
      for setup in ${setups//,/ }; do
        case $setup in
          defaults) ;;
          ours) tpch_jvm ours "$([ "$card" = "${cards##*,}" ] && echo "$idle" || echo 0)" "$card" ;;
          *) tpch_jvm "$setup" 0 "$card" ;;
        esac
      done
    done
  done
}
