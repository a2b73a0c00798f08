package core

import (
	"context"
	"fmt"
	"math/bits"
	"slices"
	"sync"

	"github.com/ratelimit/ratelimit/internal/algo"
)

// A Charge is the answer to [Limiter.AllowAll], and the receipt for what it took.
// Its methods are safe for concurrent use. Those that take the index of a check
// panic if there is no such check.
type Charge struct {
	// Decision covers the enforced checks together.
	Decision

	limiter *Limiter
	steps   []algo.Step // not changed after AllowAll
	costs   []int64     // by check

	mu      sync.Mutex
	settled uint64 // a bit for each check
	slots   *slots
}

// AllowAll decides several checks in one round trip, and charges all of them or
// none. It takes up to 64 checks, with up to 64 limits among them. The Charge is
// never nil, even with an error.
//
// On a Cluster or Ring, keys on different shards are charged apart, and what was
// taken is given back if another refuses. That never admits too much.
func (l *Limiter) AllowAll(ctx context.Context, checks ...Check) (*Charge, error) {
	c := new(Charge)
	return c, l.AllowInto(ctx, c, checks...)
}

// AllowInto is [Limiter.AllowAll] without its allocations. It overwrites c, which
// is a zero Charge or one that has been released and is no longer in use.
func (l *Limiter) AllowInto(ctx context.Context, c *Charge, checks ...Check) error {
	c.Decision, c.limiter, c.settled, c.slots = Decision{}, l, 0, nil
	c.steps, c.costs = c.steps[:0], c.costs[:0]
	enforced, limits := uint64(0), 0
	for i := range checks {
		if c.costs, limits = append(c.costs, checks[i].cost), limits+len(checks[i].limits); !checks[i].shadow {
			enforced |= 1 << i
		}
	}
	steps, err := planChecks(slices.Grow(c.steps, min(limits, maxSteps)), checks)
	if err != nil {
		return err
	}
	start := l.startTimer()
	if err = l.decide(ctx, steps); err == nil {
		c.steps = steps
		c.summarize(steps, enforced)
		c.slots = l.hold(steps)
	} else {
		c.Decision = failure(err)
	}
	if l.observer != nil {
		c.report(checks, start, err)
	}
	if !c.Allowed {
		_ = c.Release() // A shadow check may have taken a slot.
	}
	return err
}

// Of returns the decision of one check alone, and the limit whose figures it
// shows. Allowed says that this check had room, even if another refused.
func (c *Charge) Of(check int) (Decision, Limit) {
	_ = c.costs[check]
	if len(c.steps) == 0 {
		return c.Decision, Unlimited()
	}
	var d Decision
	tightest := d.summarize(c.steps, 1<<check)
	if tightest == nil {
		return d, Unlimited()
	}
	return d, limitOf(tightest)
}

// Settle corrects the cost of one check of an allowed request. A higher cost is
// charged now, into debt if need be. The difference to a lower one goes back to
// the window that was charged, if that is still open, or to a bucket as far as it
// has not refilled. A refund to a key with nothing left takes 100 ms, as
// [Limiter.Reset] does.
//
// Only the first Settle or Refund of a check has any effect. The correction is
// sent even if ctx has ended.
func (c *Charge) Settle(ctx context.Context, check int, cost int64) error {
	if err := checkCost(cost); err != nil {
		return fmt.Errorf("settling: %w", err)
	}
	extra := cost - c.costs[check]
	switch {
	case c.claim(1<<check) == 0 || extra == 0:
		return nil
	case extra < 0:
		return c.limiter.giveBack(ctx, c.refunds(1<<check, cost))
	}
	if d, _ := c.Of(check); !d.Allowed {
		return nil // A shadow that refused has charged nothing.
	}

	var debts []algo.Step
	for _, s := range c.steps {
		// A step that Redis missed and memory did not charge was let through.
		if s.Checks&(1<<check) != 0 && s.Kind != algo.Ban && !s.Lease && (s.Missed == nil || s.Charged || s.Verb == algo.Peek) {
			s.Verb, s.Cost, s.Ceiling, s.When, s.Check = algo.Take, extra, algo.MaxUsed, 0, 0
			debts = append(debts, s)
		}
	}
	return c.limiter.amend(ctx, debts)
}

// Refund settles every check at a cost of 0.
func (c *Charge) Refund(ctx context.Context) error {
	return c.limiter.giveBack(ctx, c.refunds(c.claim(everyCheck), 0))
}

// claim marks a set of checks as settled, and returns those that were not yet.
func (c *Charge) claim(checks uint64) uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if checks &^= c.settled; !c.Allowed {
		return 0
	}
	c.settled |= checks
	return checks
}

// refunds returns the steps that bring each of a set of checks down to a cost.
func (c *Charge) refunds(checks uint64, cost int64) (refunds []algo.Step) {
	for _, s := range c.steps {
		var back int64
		for of := s.Checks & checks; of != 0; of &= of - 1 {
			back += c.costs[bits.TrailingZeros64(of)] - cost
		}
		if s.Charged && !s.Lease && back > 0 {
			s.Undo(back)
			refunds = append(refunds, s)
		}
	}
	return refunds
}

// Release frees the request's [Concurrent] slots, which are renewed until then.
// It does nothing if there are none, or they have been released.
func (c *Charge) Release() error {
	if c.slots == nil {
		return nil
	}
	return c.slots.release()
}
