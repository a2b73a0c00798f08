package remote

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ratelimit/ratelimit/internal/algo"
	"github.com/ratelimit/ratelimit/internal/statekey"
)

// maxWeight caps the work of one call, so that Redis is never held for long. It
// also keeps each index in the script's plan to a byte.
const maxWeight = 255

var errTimeout = errors.New("no reply from Redis within the timeout")

// A batch is the tickets that share a script call.
type batch struct {
	tickets []*ticket
	weight  int
	opened  int64
	sent    int64

	// ctx ends when the batch is answered or runs out of time. One timer and one
	// channel serve all of its callers.
	ctx      context.Context
	cancel   context.CancelFunc
	answered atomic.Bool
}

func (s *Store) newBatch(now int64, size int) *batch {
	b := &batch{opened: now, tickets: make([]*ticket, 0, size)}
	b.ctx, b.cancel = context.WithTimeoutCause(s.ctx, s.Timeout, errTimeout)
	return b
}

// answer hands the tickets back to their callers.
func (b *batch) answer() {
	b.answered.Store(true)
	b.cancel()
}

// A lane queues the tickets whose keys may share a call: all of them on a single
// server, and those of one partition on a Cluster or Ring.
//
// There is no timer. A caller who finds room for another call goes at once, and
// those who arrive meanwhile share the next.
type lane struct {
	store  *Store
	tag    string
	width  int // the most calls in flight
	health atomic.Pointer[health]

	mu       sync.Mutex
	queue    []*batch // oldest first; only the last takes more tickets
	flying   []*batch
	lastSize int
}

func (l *lane) init(s *Store, partition int) {
	// With two calls in flight, Redis runs one while Go works on the other.
	l.store, l.tag, l.width = s, statekey.Tag(partition), 2
	if len(s.lanes) > 1 {
		l.width = 1
	}
}

func weight(steps []algo.Step) (sum int) {
	for i := range steps {
		switch s := &steps[i]; {
		case s.Kind == algo.Log && s.Verb == algo.Refund:
			sum += 128
		case s.Kind == algo.Log:
			sum += 8
		case s.Lease:
			sum += 1 + int(s.Capacity/128)
		default:
			sum++
		}
	}
	return sum
}

// join puts a ticket in a batch. If the caller has more for this lane, the batch
// is not sent on this ticket's account.
func (l *lane) join(t *ticket, now int64, more bool) {
	weight, timeout := weight(t.steps), l.store.Timeout.Microseconds()

	l.mu.Lock()
	var b *batch
	if len(l.queue) > 0 {
		b = l.queue[len(l.queue)-1]
	}
	// A latecomer shares the batch's deadline, so it must find half the time left.
	if b == nil || b.weight+weight > maxWeight || now-b.opened > timeout/2 {
		l.giveUpOnStuck(now - 2*timeout)
		b = l.store.newBatch(now, l.lastSize+1)
		l.queue = append(l.queue, b)
	}
	b.tickets, b.weight, t.batch = append(b.tickets, t), b.weight+weight, b
	var next *batch
	if !more {
		next = l.takeOff(now)
	}
	l.mu.Unlock()

	if next != nil {
		l.store.dispatch(flight{l, next})
	}
}

// takeOff returns the next batch to send, if there is one and room for it.
func (l *lane) takeOff(now int64) *batch {
	for len(l.queue) > 0 && len(l.flying) < l.width {
		b := l.queue[0]
		l.queue = slices.Delete(l.queue, 0, 1)
		if b.ctx.Err() == nil {
			b.sent, l.lastSize = now, len(b.tickets)
			l.flying = append(l.flying, b)
			return b
		}
	}
	return nil
}

// land ends a batch's flight, and returns the next batch to send.
func (l *lane) land(b *batch) *batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flying = slices.DeleteFunc(l.flying, func(other *batch) bool { return other == b })
	if len(l.queue) == 0 {
		return nil
	}
	return l.takeOff(l.store.Clock.Now())
}

// giveUpOnStuck frees the places of calls sent before a time, which go-redis has
// failed to end: it may be asking a stalled node for the topology.
func (l *lane) giveUpOnStuck(before int64) {
	l.flying = slices.DeleteFunc(l.flying, func(b *batch) bool {
		if b.sent < before {
			l.store.failed(l, b.sent, errTimeout)
		}
		return b.sent < before
	})
}

type flight struct {
	lane  *lane
	batch *batch
}

// dispatch hands a flight to an idle worker, or else to a new one. Workers stay,
// since growing a new goroutine's stack would cost a lone caller dearly.
func (s *Store) dispatch(f flight) {
	select {
	case s.idle <- f:
	default:
		s.spawn(func() { s.work(f) })
	}
}

func (s *Store) work(f flight) {
	var c call
	for {
		for b := f.batch; b != nil; {
			s.fly(&c, f.lane, b)
			next := f.lane.land(b)
			b.answer()
			b = next
		}
		select {
		case f = <-s.idle:
		case <-s.ctx.Done():
			return
		}
	}
}
