package example;

import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

/** The work that a deploy must not lose. */
@RestController
class WorkController {
    private static final Logger log = LoggerFactory.getLogger(WorkController.class);
    private final Jobs jobs;

    WorkController(Jobs jobs) {
        this.jobs = jobs;
    }

    @RequestMapping("/")
    String quick() {
        return "ok\n";
    }

    @GetMapping("/slow")
    String slow(@RequestParam(defaultValue = "10000") long ms) throws InterruptedException {
        log.info("slow request started");
        Thread.sleep(ms);
        return "done\n";
    }

    @PostMapping("/jobs")
    String startJob(@RequestParam(defaultValue = "12000") long ms) throws InterruptedException {
        jobs.run(ms);
        return "started\n";
    }
}
