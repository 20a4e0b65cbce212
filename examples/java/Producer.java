// Publishes a made-up payment, an agent's trial and its label to a streamgrade topic. From here:
//   mvn -q package
//   java -cp 'target/dependency/*' Producer.java 127.0.0.1:9092 payments
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.List;
import java.util.Map;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericRecordBuilder;
import org.apache.avro.message.BinaryMessageEncoder;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteBufferSerializer;
import org.apache.kafka.common.serialization.StringSerializer;

public class Producer {
  static final String CASE_ID = "payment-1042";

  public static void main(String[] args) throws Exception {
    if (args.length != 2) throw new IllegalArgumentException("Pass the brokers and the topic.");
    System.setProperty("org.slf4j.simpleLogger.defaultLogLevel", "warn");
    // Free-form values travel as JSON text.
    var json = new ObjectMapper();

    var payment = Map.of("amountMinor", 125000, "currency", "EUR", "payer", "M\u00fcller GmbH");
    var opened = event(schema("case_opened"), "opened").set("payment", json.writeValueAsString(payment));

    var recorded = schema("trial_recorded");
    var call = new GenericRecordBuilder(recorded.getField("calls").schema().getElementType())
        .set("name", "search_invoices")
        .set("args", json.writeValueAsString(Map.of("query", "M\u00fcller")));
    var answer = Map.of("action", "match", "allocations", pays("INV-7"), "confidence", 0.97,
        "explanation", "The amount and the payer agree.");
    var trial = event(recorded, "trial-1")
        .set("run", "java-agent")
        .set("calls", List.of(call.build()))
        .set("final", json.writeValueAsString(answer))
        .set("latency_ms", 840.0);

    var expected = Map.of("kind", "match", "allocations", pays("INV-8"));
    var label = event(schema("case_labelled"), "label-1").set("expected", json.writeValueAsString(expected));

    Map<String, Object> settings = Map.of("bootstrap.servers", args[0]);
    try (var kafka = new KafkaProducer<>(settings, new StringSerializer(), new ByteBufferSerializer())) {
      for (var builder : List.of(opened, trial, label)) {
        var event = builder.build();
        var message = new BinaryMessageEncoder<>(GenericData.get(), event.getSchema()).encode(event);
        // The key must be the case id: it brings a label to the partition that has its trial.
        kafka.send(new ProducerRecord<>(args[1], CASE_ID, message)).get();
      }
    }
    System.out.println("Published 3 events.");
  }

  static Schema schema(String name) throws Exception {
    return new Schema.Parser().parse(new File("../../schemas/" + name + ".avsc"));
  }

  /** An event that is sent again with the same id counts once. */
  static GenericRecordBuilder event(Schema schema, String id) {
    long micros = ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now());
    return new GenericRecordBuilder(schema).set("id", id).set("case_id", CASE_ID).set("at", micros);
  }

  static List<Map<String, Object>> pays(String invoiceId) {
    return List.of(Map.of("invoiceId", invoiceId, "amountMinor", 125000));
  }
}
