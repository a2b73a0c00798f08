// Picture draws how each algorithm treats the same bursty traffic. The decisions
// are those of the real scripts, on a miniredis whose clock it sets.
//
//	go run ./cmd/picture
package main

import (
	"context"
	"flag"
	"log"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/core"
)

const n, period = 5, 5 * time.Second

// A panel is one algorithm, and what became of each request under it.
type panel struct {
	title    string
	limit    core.Limit
	requests []request
}

type request struct {
	arrival time.Duration
	// place is the request's position among those that arrive with it, from 1.
	place int
	core.Decision
}

func panels() []panel {
	return []panel{
		{title: "SlidingWindow(5, 5s)", limit: core.SlidingWindow(n, period)},
		{title: "SlidingLog(5, 5s)", limit: core.SlidingLog(n, period)},
		{title: "FixedWindow(5, 5s)", limit: core.FixedWindow(n, period)},
		{title: "TokenBucket(5, 5s, burst 5)", limit: core.TokenBucket(n, period, 5)},
		{title: "LeakyBucket(5, 5s, capacity 5)", limit: core.LeakyBucket(n, period, 5)},
		{title: "GCRA(5, 5s, maxBurst 2)", limit: core.GCRA(n, period, 2)},
	}
}

// traffic is one request, two bursts on either side of the edge of the window that
// it opens, a stream at twice the rate, and a burst after a rest.
func traffic() (requests []request) {
	burst := func(seconds float64, size int) {
		for i := range size {
			requests = append(requests, request{arrival: time.Duration(seconds * float64(time.Second)), place: i + 1})
		}
	}
	burst(0, 1)
	burst(4.5, 6)
	burst(5.5, 6)
	for at := 12.0; at < 20; at += 0.5 {
		burst(at, 1)
	}
	burst(26, 7)
	return requests
}

func (p *panel) decide() error {
	server, err := miniredis.Run()
	if err != nil {
		return err
	}
	defer server.Close()
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer client.Close()
	limiter := core.New(client, core.WithTimeout(time.Minute), core.WithOutage(core.FailClosed))
	defer limiter.Close()

	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, r := range traffic() {
		server.SetTime(start.Add(r.arrival))
		if r.Decision, err = limiter.Allow(context.Background(), "client", p.limit); err != nil {
			return err
		}
		p.requests = append(p.requests, r)
	}
	return nil
}

func main() {
	path := flag.String("out", "../docs/algorithms.svg", "the `file` to write")
	flag.Parse()
	all := panels()
	for i := range all {
		if err := all[i].decide(); err != nil {
			log.Fatal(err)
		}
	}
	if err := drawPanels(*path, all); err != nil {
		log.Fatal(err)
	}
}
