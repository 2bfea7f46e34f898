package example;

import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.availability.AvailabilityChangeEvent;
import org.springframework.boot.availability.ReadinessState;
import org.springframework.context.SmartLifecycle;
import org.springframework.context.event.EventListener;
import org.springframework.stereotype.Component;

/**
 * Stands in for a message listener container, which is a SmartLifecycle too. It
 * makes up its own messages, so that the example needs no broker.
 */
@Component
@ConditionalOnProperty("example.consumer")
class Consumer implements SmartLifecycle {
    private static final Logger log = LoggerFactory.getLogger(Consumer.class);
    private final Thread worker = new Thread(this::consume, "consumer");
    private volatile boolean fetching = true;

    private void consume() {
        try {
            for (int message = 1; fetching; message++) {
                log.info("message {} taken", message);
                Thread.sleep(1000);
                log.info("message {} acknowledged", message);
            }
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
        }
    }

    @EventListener
    void onReadiness(AvailabilityChangeEvent<ReadinessState> event) {
        if (event.getState() == ReadinessState.REFUSING_TRAFFIC && fetching) {
            fetching = false;
            log.info("fetching no more messages");
        }
    }

    @Override
    public void start() {
        worker.start();
    }

    @Override
    public void stop() {
        fetching = false;
        try {
            worker.join();
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
        }
    }

    @Override
    public boolean isRunning() {
        return worker.isAlive();
    }
}
