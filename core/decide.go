package core

import (
	"context"
	"time"

	"github.com/ratelimit/ratelimit/internal/algo"
	"github.com/ratelimit/ratelimit/internal/remote"
)

// decide is the path of every request: it sets the outcome of each step, and
// leaves each group charged in full or not at all.
func (l *Limiter) decide(ctx context.Context, steps []algo.Step) error {
	if l.closed.Load() {
		return ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if l.redis == nil {
		l.memory.Decide(steps)
		return nil
	}

	start := l.clock.Now()
	if err := l.redis.Decide(ctx, steps, start); err != nil {
		return err
	}
	var (
		refusal     error
		group, undo []algo.Step
	)
	for rest := steps; len(rest) > 0; {
		group, rest = algo.FirstGroup(rest)
		err := l.decideMissed(group)
		if err != nil {
			refusal = err
		}
		if err != nil || !fit(group) {
			undo = appendUndo(undo, group)
		}
	}
	if len(undo) > 0 {
		// The group spanned Cluster slots, and only some of them had room.
		ctx, cancel := context.WithTimeout(ctx, l.timeout-l.since(start))
		defer cancel()
		_ = l.amend(ctx, undo) // What is not given back errs on the strict side.
	}
	return refusal
}

func fit(group []algo.Step) bool {
	for i := range group {
		if !group[i].Fits {
			return false
		}
	}
	return true
}

// appendUndo appends the steps that give back what was charged, and marks it so.
func appendUndo(undo, steps []algo.Step) []algo.Step {
	for i := range steps {
		if s := &steps[i]; s.Charged {
			s.Charged, s.Remaining = false, min(s.Remaining+s.Cost, s.Capacity)
			undo = append(undo, *s)
			undo[len(undo)-1].Undo(s.Cost)
		}
	}
	return undo
}

// amend runs steps that cannot be refused, each in the store that made the charge
// which it amends. They are sent even if ctx has ended.
func (l *Limiter) amend(ctx context.Context, steps []algo.Step) error {
	if l.closed.Load() {
		return ErrClosed
	}
	var err error
	for len(steps) > 0 {
		local, n := steps[0].Missed != nil, 1
		for n < len(steps) && (steps[n].Missed != nil) == local {
			n++
		}
		if local || l.redis == nil {
			l.memory.Decide(steps[:n])
		} else if failure := l.amendInRedis(ctx, steps[:n]); failure != nil {
			err = failure
		}
		steps = steps[n:]
	}
	return err
}

func (l *Limiter) amendInRedis(ctx context.Context, steps []algo.Step) error {
	if err := l.redis.Decide(ctx, steps, l.clock.Now()); err != nil {
		return err
	}
	for i := range steps {
		if steps[i].Missed != nil {
			return unavailable(steps[i].Missed)
		}
	}
	return nil
}

// giveBack is amend, but returns only when no instance can still be repeating a
// refusal that the steps have made untrue.
func (l *Limiter) giveBack(ctx context.Context, steps []algo.Step) error {
	if err := l.amend(ctx, steps); err != nil || l.redis == nil {
		return err
	}
	for i := range steps {
		if s := &steps[i]; s.Remaining == 0 && s.Missed == nil && !s.Lease {
			return l.sleep(ctx, remote.RefusalLife)
		}
	}
	return nil
}

func (l *Limiter) sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-l.closing:
		return ErrClosed
	}
}

func (l *Limiter) since(start int64) time.Duration { return duration(l.clock.Now() - start) }
