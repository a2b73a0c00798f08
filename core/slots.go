package core

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit/internal/algo"
)

// slots keeps the leases of one request alive.
type slots struct {
	limiter *Limiter
	every   time.Duration

	mu    sync.Mutex
	steps []algo.Step // as last charged
	timer *time.Timer
}

// hold starts renewing the slots that the steps took, if they took any.
func (l *Limiter) hold(steps []algo.Step) *slots {
	var h *slots
	for i := range steps {
		if s := &steps[i]; s.Lease && s.Charged {
			if h == nil {
				h = &slots{limiter: l, every: Never}
			}
			// A third of the lease leaves room for one renewal to fail.
			h.steps, h.every = append(h.steps, *s), min(h.every, duration(s.Period/3))
		}
	}
	if h != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.timer = time.AfterFunc(h.every, h.renew)
	}
	return h
}

func (h *slots) renew() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.steps) == 0 || h.limiter.closed.Load() {
		return
	}
	h.timer.Reset(h.every)
	renewals := slices.Clone(h.steps)
	for i := range renewals {
		s := &renewals[i]
		s.Verb, s.When, s.Ceiling, s.Check, s.Charged = algo.Renew, s.Stamp, algo.MaxUsed, 0, false
	}
	_ = h.limiter.amend(context.Background(), renewals) // The next turn tries again.
	for i := range renewals {
		if renewals[i].Charged {
			h.steps[i].Stamp = renewals[i].Stamp
		}
	}
}

func (h *slots) release() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.timer.Stop()
	undo := appendUndo(nil, h.steps)
	if h.steps = nil; undo == nil {
		return nil
	}
	return h.limiter.amend(context.Background(), undo)
}
