import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.camel.Exchange;
import org.apache.camel.component.kafka.DefaultKafkaClientFactory;
import org.apache.camel.component.kafka.KafkaComponent;
import org.apache.camel.component.kafka.KafkaConstants;
import org.apache.camel.component.kafka.consumer.DefaultKafkaManualCommit;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.common.TopicPartition;

/**
 * Apache Camel, from Kafka to Kafka.
 *
 * <p>Tuned: a batching consumer, so that one exchange and one transaction hold many records; bytes in and
 * out; large fetches and producer batches; a 10 ms pause before a retry; no stream caching.
 *
 * <p>Guarantee: exactly once, in order. This version of Camel commits a transaction when the exchange ends,
 * but has no setting that puts the consumer's offsets in it, and so would repeat a batch after a crash. The
 * last processor adds them.
 */
public class CamelKafka extends Pricing {
    private static final String BYTES = "org.apache.kafka.common.serialization.ByteArray";
    private static final String ORDERS = "orders";

    private Producer<?, ?> producer;

    CamelKafka(String[] arguments) {
        super(arguments);
    }

    public static void main(String[] arguments) throws Exception {
        new CamelKafka(arguments).run();
    }

    @Override
    void defineRoute() {
        KafkaComponent kafka = getContext().getComponent("kafka", KafkaComponent.class);
        kafka.getConfiguration().setBrokers(address);
        kafka.setKafkaClientFactory(new DefaultKafkaClientFactory() {
            @Override
            public Producer<?, ?> getProducer(Properties settings) {
                return producer = super.getProducer(settings);
            }
        });

        from("kafka:" + source + "?groupId=" + name + "&autoOffsetReset=earliest"
                        + "&isolationLevel=read_committed&autoCommitEnable=false&allowManualCommit=true"
                        + "&batching=true&maxPollRecords=" + batch
                        + "&maxPartitionFetchBytes=8388608&receiveBufferBytes=-1"
                        + "&valueDeserializer=" + BYTES + "Deserializer")
                .process(this::price)
                .to("kafka:" + target + "?transactionalId=" + name + "&synchronous=true&retryBackoffMs=10"
                        + "&producerBatchSize=262144&lingerMs=1&valueSerializer=" + BYTES + "Serializer")
                .process(this::addOffsets);
    }

    private void price(Exchange group) throws Exception {
        List<?> orders = group.getMessage().getBody(List.class);
        List<byte[]> priced = new ArrayList<>(orders.size());
        for (Object order : orders) {
            priced.add(transform(((Exchange) order).getMessage().getBody(byte[].class)));
        }
        group.setProperty(ORDERS, orders);
        group.getMessage().setBody(priced);
    }

    private void addOffsets(Exchange group) {
        Map<TopicPartition, OffsetAndMetadata> offsets = new HashMap<>();
        DefaultKafkaManualCommit place = null;
        for (Object order : group.getProperty(ORDERS, List.class)) {
            place = ((Exchange) order).getMessage()
                    .getHeader(KafkaConstants.MANUAL_COMMIT, DefaultKafkaManualCommit.class);
            offsets.put(place.getPartition(), new OffsetAndMetadata(place.getRecordOffset() + 1));
        }
        producer.sendOffsetsToTransaction(offsets, place.getCamelExchangePayload().consumer.groupMetadata());
    }
}
