// Apache Kafka's own consumer, producer, partitioner and Admin, as a child process of kafka_client.py.
//
// Usage: java KafkaClient.java BOOTSTRAP_SERVERS
// Each input line is a JSON request with a `command`. Each output line has its `result` or `error`.

import module java.base;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;
import org.apache.kafka.common.*;
import org.apache.kafka.common.acl.*;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.quota.*;
import org.apache.kafka.common.resource.*;
import org.apache.kafka.common.serialization.*;

static final Duration READ_TIMEOUT = Duration.ofSeconds(60);

final ObjectMapper mapper = new ObjectMapper();
String bootstrapServers;
Admin admin;

void main(String[] arguments) throws IOException {
  bootstrapServers = arguments[0];
  admin = Admin.create(buildProperties(mapper.createObjectNode()));
  for (String line; (line = IO.readln()) != null; ) {
    var response = new HashMap<String, Object>();
    try {
      response.put("result", runCommand(mapper.readTree(line)));
    } catch (Exception exception) {
      response.put("error", String.valueOf(exception));
    }
    IO.println(mapper.writeValueAsString(response));
  }
  Runtime.getRuntime().halt(0);
}

Object runCommand(JsonNode request) throws Exception {
  var topic = request.path("topic").asText();
  var partition = new TopicPartition(topic, request.path("partition").asInt());
  int partitionCount = request.path("partition_count").asInt();
  return switch (request.get("command").asText()) {
    case "create_topic" -> {
      var newTopic = new NewTopic(topic, partitionCount, (short) request.get("replica_count").asInt());
      yield admin.createTopics(List.of(newTopic.configs(parseMap(request.get("settings"))))).all().get();
    }
    case "delete_topic" -> admin.deleteTopics(List.of(topic)).all().get();
    case "list_topics" -> admin.listTopics().names().get();
    case "describe_topic" -> describeTopic(topic);
    case "set_partition_count" ->
        admin.createPartitions(Map.of(topic, NewPartitions.increaseTo(partitionCount))).all().get();
    case "configure_topic" -> configureTopic(topic, parseMap(request.get("settings")));
    case "assign_replicas" -> {
      var replicas = request.get("node_ids").valueStream().map(JsonNode::asInt).toList();
      var reassignment = Optional.of(new NewPartitionReassignment(replicas));
      yield admin.alterPartitionReassignments(Map.of(partition, reassignment)).all().get();
    }
    case "elect_preferred_leader" ->
        admin.electLeaders(ElectionType.PREFERRED, Set.of(partition)).partitions().get().size();
    case "delete_records" -> {
      var records = RecordsToDelete.beforeOffset(request.get("offset").asLong());
      yield admin.deleteRecords(Map.of(partition, records)).all().get();
    }
    case "add_acl" -> admin.createAcls(List.of(parseAcl(request))).all().get();
    case "remove_acl" -> admin.deleteAcls(List.of(parseAcl(request).toFilter())).all().get().size();
    case "set_scram_password" -> {
      var credential = new UserScramCredentialUpsertion(request.get("user").asText(),
          new ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096), request.get("password").asText());
      yield admin.alterUserScramCredentials(List.of(credential)).all().get();
    }
    case "set_produce_quota" -> {
      var entity = new ClientQuotaEntity(Map.of("client-id", request.get("client_id").asText()));
      var rate = new ClientQuotaAlteration.Op("producer_byte_rate", request.get("byte_rate").asDouble());
      yield admin.alterClientQuotas(List.of(new ClientQuotaAlteration(entity, List.of(rate)))).all().get();
    }
    case "compute_partition" ->
        BuiltInPartitioner.partitionForKey(request.get("key").binaryValue(), partitionCount);
    case "produce_record" -> produceRecord(topic, request);
    case "read_topic" -> readTopic(topic, request.get("properties"));
    default -> throw new IllegalArgumentException("unknown command " + request.get("command"));
  };
}

Map<String, String> parseMap(JsonNode object) {
  return object.propertyStream().collect(Collectors.toMap(Map.Entry::getKey, e -> e.getValue().asText()));
}

/** Returns the defaults with `overrides`, and shorter delays, which do not change any result. */
Map<String, Object> buildProperties(JsonNode overrides) {
  var properties = new HashMap<String, Object>(Map.of("bootstrap.servers", bootstrapServers,
      "retry.backoff.ms", "20", "retry.backoff.max.ms", "200", "reconnect.backoff.max.ms", "200",
      "fetch.max.wait.ms", "10"));
  properties.putAll(parseMap(overrides));
  return properties;
}

AclBinding parseAcl(JsonNode request) {
  var resource = new ResourcePattern(ResourceType.fromString(request.get("resource_type").asText()),
      request.get("resource_name").asText(), PatternType.fromString(request.get("pattern_type").asText()));
  var entry = new AccessControlEntry("User:" + request.get("user").asText(), "*",
      AclOperation.fromString(request.get("operation").asText()), AclPermissionType.ALLOW);
  return new AclBinding(resource, entry);
}

Object describeTopic(String topic) throws Exception {
  var description = admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic);
  return description.partitions().stream().map(partition -> Map.of(
      "leader", partition.leader() == null ? -1 : partition.leader().id(),
      "replicas", partition.replicas().stream().map(Node::id).toList(),
      "in_sync_replicas", partition.isr().stream().map(Node::id).toList())).toList();
}

Object configureTopic(String topic, Map<String, String> settings) throws Exception {
  Collection<AlterConfigOp> operations = new ArrayList<>();
  settings.forEach((name, value) ->
      operations.add(new AlterConfigOp(new ConfigEntry(name, value), AlterConfigOp.OpType.SET)));
  var resource = new ConfigResource(ConfigResource.Type.TOPIC, topic);
  return admin.incrementalAlterConfigs(Map.of(resource, operations)).all().get();
}

long produceRecord(String topic, JsonNode request) throws Exception {
  Long timestamp = request.hasNonNull("timestamp") ? request.get("timestamp").asLong() : null;
  var record = new ProducerRecord<>(topic, null, timestamp, request.get("key").binaryValue(),
      request.get("value").binaryValue());
  parseMap(request.get("headers")).forEach((name, value) -> record.headers().add(name, value.getBytes()));
  var serializer = new ByteArraySerializer();
  try (var producer = new KafkaProducer<>(buildProperties(mapper.missingNode()), serializer, serializer)) {
    return producer.send(record).get().offset();
  }
}

/** Reads each partition of `topic` from its beginning, at least to its current end offset. */
Object readTopic(String topic, JsonNode overrides) throws TimeoutException {
  var records = new ArrayList<Object>();
  var deserializer = new ByteArrayDeserializer();
  try (var consumer = new KafkaConsumer<>(buildProperties(overrides), deserializer, deserializer)) {
    var partitions = consumer.partitionsFor(topic).stream()
        .map(partition -> new TopicPartition(topic, partition.partition())).toList();
    consumer.assign(partitions);
    consumer.seekToBeginning(partitions);
    var endOffsets = consumer.endOffsets(partitions);
    var deadline = Instant.now().plus(READ_TIMEOUT);
    while (partitions.stream().anyMatch(p -> consumer.position(p) < endOffsets.get(p))) {
      if (Instant.now().isAfter(deadline)) {
        throw new TimeoutException("reading " + topic + " did not reach " + endOffsets);
      }
      consumer.poll(Duration.ofMillis(20)).forEach(record -> records.add(formatRecord(record)));
    }
  }
  return records;
}

Object formatRecord(ConsumerRecord<byte[], byte[]> record) {
  var headers = new LinkedHashMap<String, byte[]>();
  record.headers().forEach(header -> headers.put(header.key(), header.value()));
  return Arrays.asList(record.partition(), record.offset(), record.key(), record.value(), headers,
      record.timestamp());
}
