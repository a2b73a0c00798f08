package main

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// fillers is how many callers fill the keys on Redis, whatever the row's own.
	fillers = 256
	// timedRequests is about how many of a sample's requests have their latency taken.
	timedRequests = 10_000
)

// underLoad samples a contender with callers that ask as fast as it answers.
func underLoad(s *site, c contender) sampler {
	l := newLoad(s, c)
	l.fill()
	length := s.sample
	if s.backend == nil {
		length /= 4
	}
	return func() figures {
		runtime.GC() // of what the last contender left
		warmUp := max(s.warmUp, length/10)
		pace := l.run(warmUp, 1<<10)
		expected := float64(pace.asked) * nanos(length) / nanos(pace.took)

		var before, after runtime.MemStats
		finish := s.watchRedis()
		runtime.ReadMemStats(&before)
		r := l.run(length, 1+int(expected/timedRequests))
		runtime.ReadMemStats(&after)

		decided := float64(max(r.asked-r.failed, 1))
		f := finish(decided)
		f[rate] = decided / r.took.Seconds()
		f[timeEach] = nanos(r.took) / decided
		f[p99] = quantile(r.latencies, 0.99)
		f[allocs] = float64(after.Mallocs-before.Mallocs) / decided
		f[garbage] = float64(after.TotalAlloc-before.TotalAlloc) / decided
		f[admitted] = float64(r.admitted) / decided
		f[failed] = float64(r.failed) / float64(r.asked)
		l.check()
		return f
	}
}

// A load is one contender's callers, and the account of all that they have asked.
type load struct {
	site       *site
	contender  contender
	newDecider func() decider
	callers    []caller
	ledger     ledger
}

type caller struct {
	decide decider
	next   int // in the traffic's order
}

func newLoad(s *site, c contender) *load {
	l := &load{site: s, contender: c, ledger: newLedger(s.workload)}
	l.newDecider = c.open(s)
	for i := range s.callers {
		l.callers = append(l.callers, caller{l.newDecider(), i * len(s.order) / s.callers})
	}
	return l
}

func (l *load) check() {
	l.site.must(l.ledger.check(l.contender, time.Since(l.ledger.opened)))
}

// fill asks for every key, untimed, so that its state exists.
func (l *load) fill() {
	tallies := make([]tally, 1)
	if l.site.backend != nil {
		tallies = make([]tally, min(fillers, l.site.keys))
	}
	var wg sync.WaitGroup
	for i := range tallies {
		decide := l.newDecider()
		wg.Go(func() {
			for key := i; key < l.site.keys; key += len(tallies) {
				for range 1 + l.site.history {
					tallies[i].count(decide(key))
					l.ledger.perKey[key]++
				}
			}
		})
	}
	wg.Wait()
	for _, t := range tallies {
		l.ledger.add(t)
	}
	l.check()
}

// A stint is what one caller, or all of them, did in one run.
type stint struct {
	tally
	latencies []float64
	took      time.Duration
}

// run lets the callers go for a time, and takes the latency of one request in stride.
func (l *load) run(length time.Duration, stride int) stint {
	var stop atomic.Bool
	var wg sync.WaitGroup
	gate := make(chan struct{})
	stints := make([]stint, len(l.callers))
	for i, c := range l.callers {
		latencies := make([]float64, 0, 4+2*timedRequests/len(l.callers))
		wg.Go(func() {
			<-gate
			stints[i] = c.loop(l.site.order, &stop, i%stride, stride, latencies)
		})
	}
	start := time.Now()
	close(gate)
	time.Sleep(length)
	stop.Store(true)
	wg.Wait()

	total := stint{took: time.Since(start)}
	for i, s := range stints {
		c := &l.callers[i]
		c.next = l.ledger.walk(l.site.order, c.next, s.asked)
		total.add(s.tally)
	}
	total.latencies = slices.Concat(mapSlice(stints, func(s stint) []float64 { return s.latencies })...)
	l.ledger.add(total.tally)
	return total
}

// loop writes to nothing that another caller reads, and asks at least once.
func (c caller) loop(order []int32, stop *atomic.Bool, untimed, stride int, latencies []float64) stint {
	var t tally
	for next := c.next; t.asked == 0 || !stop.Load(); {
		key := int(order[next])
		if next++; next == len(order) {
			next = 0
		}
		if untimed > 0 {
			untimed--
			t.count(c.decide(key))
			continue
		}
		untimed = stride - 1
		start := time.Now()
		t.count(c.decide(key))
		latencies = append(latencies, nanos(time.Since(start)))
	}
	return stint{tally: t, latencies: latencies}
}
