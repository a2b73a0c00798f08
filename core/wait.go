package core

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/internal/algo"
)

const (
	// farthest is how far ahead a wait without a deadline may reserve.
	farthest = 100 * maxPeriod
	// cancelPatience is how long a cancelled wait stays to see its turn given back.
	cancelPatience = 25 * time.Millisecond
)

// Wait is [Limiter.WaitN] with a cost of 1.
func (l *Limiter) Wait(ctx context.Context, key string, limits ...Limit) error {
	return l.WaitN(ctx, key, 1, limits...)
}

// WaitN blocks until cost has been charged to key under all of the limits.
//
// If the limits are all buckets it reserves a turn, so that waiters on every
// instance go in the order of their arrival; a cancelled wait gives its turn back
// unless another is already queued behind it. Otherwise it sleeps until the cost
// would fit, and asks again.
//
// It fails at once with [ErrDeadline] if the wait would outlast ctx, and with
// [ErrOverCapacity] if the cost can never fit.
func (l *Limiter) WaitN(ctx context.Context, key string, cost int64, limits ...Limit) error {
	plan, err := appendSteps(nil, &subject{key: key, cost: cost}, limits)
	if err != nil || cost == 0 {
		return err
	}
	for {
		patience := farthest
		if deadline, ok := ctx.Deadline(); ok {
			patience = min(time.Until(deadline), farthest)
		}
		steps := waitSteps(plan, patience)
		start := l.startTimer()
		err := l.decide(ctx, steps)
		var d Decision
		d.conclude(steps, err)
		if err != nil || d.Allowed || d.RetryAfter > patience { // Only the last attempt counts.
			l.report(&d, steps, start, err)
		}
		switch {
		case err != nil:
			return err
		case d.Allowed:
			return l.awaitTurn(ctx, steps, d.Delay, patience)
		case d.RetryAfter == Never:
			return fmt.Errorf("%w: %d is more than %d", ErrOverCapacity, cost, d.Limit)
		case d.RetryAfter > patience:
			return tooLong(d.RetryAfter)
		}
		if err := l.sleep(ctx, d.RetryAfter); err != nil {
			return err
		}
	}
}

// waitSteps returns the steps of one attempt. A window must be charged when the
// request goes, so only buckets on their own can reserve.
func waitSteps(plan []algo.Step, patience time.Duration) []algo.Step {
	steps := slices.Clone(plan)
	reserve := !slices.ContainsFunc(steps, func(s algo.Step) bool { return s.Kind != algo.Bucket && s.Kind != algo.Ban })
	for i := range steps {
		switch s := &steps[i]; {
		case s.Kind == algo.Ban:
			s.Verb = algo.Peek // Waiting is no offence.
		case reserve:
			if s.When = max(patience.Microseconds(), 1); s.Queue {
				s.Ceiling = min(s.Cost, s.Capacity) // Its turn comes when the queue is empty.
			}
		}
	}
	return steps
}

// awaitTurn holds an admitted request for its delay, or gives its charge back.
func (l *Limiter) awaitTurn(ctx context.Context, steps []algo.Step, delay, patience time.Duration) error {
	var err error
	if delay > max(patience, 0) {
		err = tooLong(delay)
	} else if err = l.sleep(ctx, delay); err == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelPatience)
	defer cancel()
	_ = l.amend(ctx, appendUndo(nil, steps)) // A turn that is not given back goes unused.
	return err
}

func tooLong(wait time.Duration) error {
	return fmt.Errorf("%w by needing %v: %w", ErrDeadline, wait, context.DeadlineExceeded)
}
