# shellcheck shell=bash
# Installs a JDK, and Java servers from Maven Central, in $ROWFOLD_CACHE. Only tests and benchmarks use them.

JAVA_VERSION=25
KAFKA_VERSION=4.4.0
HADOOP_VERSION=3.5.0

# Puts `java` and `javac` of at least JAVA_VERSION on PATH.
install_java() {
  has_min_version "$JAVA_VERSION" javac -version && return
  install_conda_environment java "openjdk=$JAVA_VERSION"
  export JAVA_HOME=$ROWFOLD_CACHE/java/lib/jvm
  PATH=$JAVA_HOME/bin:$PATH
}

# download_maven_artifacts DIRECTORY GROUP:ARTIFACT:VERSION...
# Copies the artifacts and their runtime dependencies to DIRECTORY/lib.
download_maven_artifacts() {
  local maven=mvn coordinates group artifact version
  if ! command -v mvn >/dev/null; then
    install_cached "$ROWFOLD_CACHE/maven" create_conda_environment --no-deps maven
    maven=$ROWFOLD_CACHE/maven/bin/mvn
  fi

  log_info "Installing from Maven Central in $1: ${*:2}"
  mkdir "$1"
  {
    echo '<project><modelVersion>4.0.0</modelVersion>'
    echo '<groupId>rowfold</groupId><artifactId>download</artifactId><version>1</version><dependencies>'
    for coordinates in "${@:2}"; do
      IFS=: read -r group artifact version <<<"$coordinates"
      echo "<dependency><groupId>$group</groupId><artifactId>$artifact</artifactId>"
      echo "<version>$version</version></dependency>"
    done
    echo '</dependencies></project>'
  } >"$1/pom.xml"
  "$maven" --batch-mode --quiet --file "$1/pom.xml" dependency:copy-dependencies -DincludeScope=runtime \
    -DoutputDirectory=lib
}

# install_maven_artifacts NAME GROUP:ARTIFACT:VERSION...
# Installs a JDK, and the artifacts with their runtime dependencies in $ROWFOLD_CACHE/NAME/lib.
install_maven_artifacts() {
  install_java
  install_cached "$ROWFOLD_CACHE/$1" download_maven_artifacts "${@:2}"
}

# Exports ROWFOLD_KAFKA for kafka_cluster.py. The version of the logger is that of Kafka's slf4j-api.
install_kafka() {
  install_maven_artifacts kafka "org.apache.kafka:kafka_2.13:$KAFKA_VERSION" org.slf4j:slf4j-simple:1.7.36
  export ROWFOLD_KAFKA=$ROWFOLD_CACHE/kafka
}

# Exports ROWFOLD_HDFS for hdfs_cluster.py, and ROWFOLD_MINIO for s3_server.py. The latter also has rclone.
install_destination_servers() {
  install_maven_artifacts hdfs org.apache.hadoop:hadoop-{common,hdfs,hdfs-client}:"$HADOOP_VERSION"
  install_conda_environment minio minio-server rclone
  export ROWFOLD_HDFS=$ROWFOLD_CACHE/hdfs ROWFOLD_MINIO=$ROWFOLD_CACHE/minio
}
