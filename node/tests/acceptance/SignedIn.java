import java.util.concurrent.TimeUnit;
import org.apache.pulsar.client.admin.PulsarAdmin;
import org.apache.pulsar.client.admin.PulsarAdminException;
import org.apache.pulsar.client.api.*;

/** Pulsar's Java clients over TLS. Arguments: service URL, admin URL, the authority's file, a token, a topic. */
public class SignedIn {
    public static void main(String[] args) throws Exception {
        Authentication token = AuthenticationFactory.token(args[3]);
        try (PulsarAdmin admin = PulsarAdmin.builder().serviceHttpUrl(args[1]).tlsTrustCertsFilePath(args[2])
                .enableTlsHostnameVerification(true).authentication(token).build()) {
            admin.topics().createPartitionedTopic(args[4], 2);
            try {
                admin.topics().createNonPartitionedTopic("forbidden");
            } catch (PulsarAdminException.NotAuthorizedException expected) {
                System.out.println("route refused");
            }
        }
        for (String url : new String[] {args[0], args[1]}) {
            try (PulsarClient client = PulsarClient.builder().serviceUrl(url).tlsTrustCertsFilePath(args[2])
                    .enableTlsHostnameVerification(true).authentication(token).build();
                 Consumer<String> consumer = client.newConsumer(Schema.STRING).topic(args[4]).subscriptionName("app").subscribe();
                 Producer<String> producer = client.newProducer(Schema.STRING).topic(args[4]).create()) {
                producer.send(url);
                Message<String> message = consumer.receive(60, TimeUnit.SECONDS);
                consumer.acknowledge(message);
                System.out.println("got " + message.getValue());
                try {
                    client.newConsumer(Schema.STRING).topic(args[4]).subscriptionName("forbidden").subscribe().close();
                } catch (PulsarClientException.AuthorizationException expected) {
                    System.out.println("subscription refused");
                }
            }
        }
    }
}
