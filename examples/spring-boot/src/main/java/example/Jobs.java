package example;

import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.scheduling.annotation.Async;
import org.springframework.stereotype.Service;

/** Runs on Spring's own executor, which await-termination makes the shutdown wait for. */
@Service
class Jobs {
    private static final Logger log = LoggerFactory.getLogger(Jobs.class);

    @Async
    public void run(long ms) throws InterruptedException {
        log.info("job started");
        Thread.sleep(ms);
        log.info("job finished");
    }
}
