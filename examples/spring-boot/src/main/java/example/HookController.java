package example;

import jakarta.servlet.http.HttpServletRequest;
import java.io.IOException;
import java.net.InetAddress;
import java.net.UnknownHostException;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.boot.availability.AvailabilityChangeEvent;
import org.springframework.boot.availability.ReadinessState;
import org.springframework.context.ApplicationEventPublisher;
import org.springframework.http.HttpStatus;
import org.springframework.web.bind.annotation.ModelAttribute;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestMapping;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.server.ResponseStatusException;

/** What graceinit's hooks call. */
@RestController
@RequestMapping("/internal")
class HookController {
    private static final Logger log = LoggerFactory.getLogger(HookController.class);
    private final ApplicationEventPublisher events;
    private final Streams streams;
    private final Sockets sockets;

    HookController(ApplicationEventPublisher events, Streams streams, Sockets sockets) {
        this.events = events;
        this.streams = streams;
        this.sockets = sockets;
    }

    /**
     * On Kubernetes, Spring Boot trusts X-Forwarded-For, so a caller could claim to be
     * loopback. The address that was connected to cannot be claimed, so both are checked.
     */
    @ModelAttribute
    void loopbackOnly(HttpServletRequest request) throws UnknownHostException {
        if (!InetAddress.getByName(request.getLocalAddr()).isLoopbackAddress()
                || !InetAddress.getByName(request.getRemoteAddr()).isLoopbackAddress()) {
            throw new ResponseStatusException(HttpStatus.FORBIDDEN);
        }
    }

    /** Fails the app's own readiness. Requests that still come are served. */
    @PostMapping("/prestop")
    void refuseTraffic() {
        AvailabilityChangeEvent.publish(events, this, ReadinessState.REFUSING_TRAFFIC);
        log.info("pre-stop hook: refusing traffic");
    }

    @PostMapping("/close-streams")
    void closeStreams() throws IOException {
        streams.closeAll();
        sockets.closeAll();
        log.info("stop hook: streams closed");
    }
}
