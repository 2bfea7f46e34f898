package example;

import java.io.IOException;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.servlet.mvc.method.annotation.SseEmitter;

/** Server-sent events. An open stream is a request that never ends, so it holds up a graceful shutdown. */
@RestController
class Streams {
    private static final long NO_TIMEOUT = 0;
    private final Set<SseEmitter> open = ConcurrentHashMap.newKeySet();

    @GetMapping("/events")
    SseEmitter subscribe() throws IOException {
        SseEmitter stream = new SseEmitter(NO_TIMEOUT);
        stream.onCompletion(() -> open.remove(stream));
        open.add(stream);
        stream.send("hello");
        return stream;
    }

    void closeAll() {
        open.forEach(SseEmitter::complete);
    }
}
