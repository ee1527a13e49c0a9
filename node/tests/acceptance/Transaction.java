import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.serialization.StringSerializer;

/** Takes the first step of a transactional producer, and prints why it failed: Transaction BOOTSTRAP. */
public final class Transaction {
    private Transaction() {}

    public static void main(String[] arguments) {
        Map<String, Object> settings = Map.of("bootstrap.servers", arguments[0], "transactional.id", "payments");
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            producer.initTransactions();
        } catch (KafkaException failure) {
            System.out.println(failure);
        }
    }
}
