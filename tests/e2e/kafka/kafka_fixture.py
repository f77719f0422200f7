"""The feed of the dataset `item` on a topic of a real cluster."""

from harness.feed import Feed, diff_documents
from harness.service import Service

USER = "feed"
PASSWORD = "broker-password"


class TopicFeed(Feed):
    def __init__(self, rowfold, cluster, topic):
        super().__init__(rowfold)
        self.cluster, self.topic = cluster, topic
        self.dataset = None

    def create_topic(self, partition_count=3, settings=None, **options):
        self.cluster.create_topic(self.topic, partition_count, settings, **options)

    def recreate_topic(self, partition_count=3):
        self.cluster.delete_topic(self.topic)
        self.create_topic(partition_count)

    def configure_items(self, row_count=None, properties=None, **settings):
        """The first call creates the table with `row_count` rows. `properties` are those of `kafka`."""
        self.dataset = self.dataset or self.rowfold.database.create_items(row_count) | {"topic": self.topic}
        self.configure({"item": self.dataset}, kafka=self.build_properties(properties), **settings)

    def build_properties(self, overrides=None):
        return {"bootstrap.servers": self.cluster.address, "reconnect.backoff.max.ms": 200,
                **(overrides or {})}

    def initialize_items(self, *arguments, **settings):
        """Configures, exports, and stores the initial feed position. Returns the run."""
        self.configure_items(*arguments, **settings)
        run = self.rowfold.export()
        self.run_once()
        return run

    def publish(self, sql):
        self.rowfold.database.execute(sql)
        return self.run_once()

    def run_tail(self, run, status=0):
        return self.rowfold.run("tail", "item", "--from", run.directory, "--exit", status=status)

    def read_records(self):
        """Reads the topic with Kafka's Java consumer."""
        return self.cluster.read_topic(self.topic)

    def find_java_differences(self, run=None):
        """Applies the whole topic to `run` (default: nothing) in offset order, and compares the database."""
        documents = run.get_lines_by_key() if run else {}
        versions = {}
        for record in self.read_records():
            key, version = record.key.decode(), int(record.headers["version"])
            assert version >= versions.get(key, 0), f"{record} follows version {versions[key]}"
            versions[key], documents[key] = version, record.value and record.value.decode()
        return diff_documents({key: text for key, text in documents.items() if text},
                              self.rowfold.build_expected())

    def wait_for_java_match(self, run=None):
        self.wait_for(lambda: not self.find_java_differences(run), "the Java consumer's replay to match")

    def start_service(self, datasets):
        service = Service(self.rowfold)
        service.configure(datasets, kafka=self.build_properties())
        return service.start()
