import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import java.io.IOException;
import java.math.BigDecimal;
import java.util.List;
import org.apache.camel.Exchange;
import org.apache.camel.builder.RouteBuilder;
import org.apache.camel.impl.DefaultCamelContext;

/** What Camel's two routes share: the map's rules, bound to records by Jackson, and how a route is run. */
abstract class Pricing extends RouteBuilder {
    record Line(int qty, BigDecimal price) {}

    record Address(String city) {}

    record Order(long id, String customer, Address ship_to, List<Line> lines) {}

    record Priced(long id, String customer, String city, BigDecimal total) {}

    private static final ObjectMapper JSON =
            new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);
    private static final ObjectReader READER = JSON.readerFor(Order.class);
    private static final ObjectWriter WRITER = JSON.writerFor(Priced.class);

    final String address, source, target, name;
    final int batch;

    Pricing(String[] arguments) {
        address = arguments[0];
        source = arguments[1];
        target = arguments[2];
        batch = Integer.parseInt(arguments[3]);
        name = arguments[4];
    }

    static byte[] transform(byte[] body) throws IOException {
        Order order = READER.readValue(body);
        BigDecimal total = BigDecimal.ZERO;
        for (Line line : order.lines()) {
            total = total.add(line.price().multiply(BigDecimal.valueOf(line.qty())));
        }
        return WRITER.writeValueAsBytes(
                new Priced(order.id(), order.customer(), order.ship_to().city(), total));
    }

    abstract void defineRoute() throws Exception;

    @Override
    public void configure() throws Exception {
        // Going on would let a later commit cover the batch that failed. The broker keeps it for a restart.
        onException(Exception.class).process(exchange -> {
            exchange.getProperty(Exchange.EXCEPTION_CAUGHT, Exception.class).printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        defineRoute();
    }

    void run() throws Exception {
        DefaultCamelContext context = new DefaultCamelContext();
        context.setStreamCaching(false);
        context.addRoutes(this);
        context.start();
        Thread.currentThread().join();
    }
}
