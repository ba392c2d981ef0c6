#!/bin/bash
# Starts a driver or an executor from what Spark puts in a pod. No package carries Spark's own.
set -eu

driver() {
    local key address=()
    for key in driver.bindAddress executorEnv.SPARK_DRIVER_POD_IP; do
        address+=(--conf "spark.$key=$SPARK_DRIVER_BIND_ADDRESS")
    done
    exec tini -s -- "$SPARK_HOME/bin/spark-submit" --deploy-mode client "${address[@]}" "$@"
}

executor() {
    local name java=() backend=()
    for name in $(compgen -v SPARK_JAVA_OPT_); do java+=("${!name}"); done
    local -A variables=(
        [app-id]=SPARK_APPLICATION_ID
        [cores]=SPARK_EXECUTOR_CORES
        [driver-url]=SPARK_DRIVER_URL
        [executor-id]=SPARK_EXECUTOR_ID
        [hostname]=SPARK_EXECUTOR_POD_IP
        [podName]=SPARK_EXECUTOR_POD_NAME
        [resourceProfileId]=SPARK_RESOURCE_PROFILE_ID
    )
    for name in "${!variables[@]}"; do backend+=("--$name" "${!variables[$name]}"); done
    exec tini -s -- "$JAVA_HOME/bin/java" "${java[@]}" -Xm{s,x}"$SPARK_EXECUTOR_MEMORY" \
        -classpath "$SPARK_CONF_DIR:$SPARK_HOME/jars/*:$PWD" \
        org.apache.spark.scheduler.cluster.k8s.KubernetesExecutorBackend "${backend[@]}"
}

"$@"
