import os
import shutil

import pytest


@pytest.fixture(scope="session")
def spark():
    if not os.environ.get("CI"):
        pytest.importorskip("pyspark", reason="Spark is not installed: run `make spark`")
        if shutil.which("java") is None:
            pytest.skip("Spark needs Java")
    from pyspark.sql import SparkSession

    settings = {"spark.ui.enabled": "false", "spark.sql.shuffle.partitions": "2", "spark.driver.host": "127.0.0.1"}
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    yield session
    session.stop()
