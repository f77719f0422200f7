"""The environment of Spark's programs in a conda prefix with pyspark and a JDK."""

from pathlib import Path


def build_spark_environment(conda_prefix: Path, temp_directory: Path) -> dict[str, str]:
    """Returns the variables to add. Spark then listens only on loopback."""
    python_path = str(conda_prefix / "bin" / "python")
    return {"SPARK_HOME": str(next(conda_prefix.glob("lib/python3*/site-packages/pyspark")).resolve()),
            "JAVA_HOME": str(conda_prefix / "lib" / "jvm"),
            "PYSPARK_PYTHON": python_path, "PYSPARK_DRIVER_PYTHON": python_path,
            "SPARK_SCALA_VERSION": "2.12",
            "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
            "SPARK_LOCAL_DIRS": str(temp_directory)}
