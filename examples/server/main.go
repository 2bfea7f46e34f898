// Command server is the small HTTP server that the demo and the benchmarks stop.
//
//	/             answers after -delay
//	/slow?ms=N    answers after N milliseconds
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

func main() {
	address := flag.String("listen", "127.0.0.1:0", "address to listen on; by default, any free port")
	delay := flag.Duration("delay", 20*time.Millisecond, "time that / takes")
	graceful := flag.Bool("graceful", true, "finish open requests on TERM")
	flag.Parse()

	http.HandleFunc("/{$}", func(w http.ResponseWriter, r *http.Request) { answerAfter(*delay, w, r) })
	http.HandleFunc("/slow", func(w http.ResponseWriter, r *http.Request) {
		milliseconds, _ := strconv.Atoi(r.URL.Query().Get("ms"))
		answerAfter(time.Duration(milliseconds)*time.Millisecond, w, r)
	})
	server := &http.Server{Addr: *address}
	if !*graceful {
		log.Fatal(server.ListenAndServe())
	}

	stop, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	go func() {
		if err := server.ListenAndServe(); stop.Err() == nil {
			log.Fatal(err)
		}
	}()
	<-stop.Done()
	fmt.Println("server: finishing open requests")
	if err := server.Shutdown(context.Background()); err != nil {
		log.Fatal(err)
	}
	fmt.Println("server: done")
}

func answerAfter(delay time.Duration, w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	time.Sleep(delay)
	_, _ = io.WriteString(w, "ok\n")
}
