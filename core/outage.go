package core

import (
	"cmp"
	"errors"
	"time"

	"github.com/ratelimit/ratelimit/internal/algo"
)

// An Outage says how to decide a request that Redis does not. Any such Decision
// has Degraded set.
type Outage uint8

const (
	// FailLocal enforces the same limits in this instance's memory. A key that
	// the instance last saw exhausted stays refused until quota is due.
	FailLocal Outage = iota + 1
	// FailOpen allows whatever a fresh key would be allowed.
	FailOpen
	// FailClosed refuses, with an error that matches [ErrUnavailable].
	FailClosed
)

// outageRetry is the RetryAfter of a refusal by [FailClosed].
const outageRetry = time.Second

// failure returns the Decision that goes with an error.
func failure(err error) Decision {
	if errors.Is(err, ErrUnavailable) {
		return Decision{Degraded: true, RetryAfter: outageRetry}
	}
	return Decision{}
}

// decideMissed decides the steps of a group that Redis did not.
func (l *Limiter) decideMissed(group []algo.Step) error {
	var (
		local   = make([]int, 0, 4)
		refused bool
	)
	for i := range group {
		s := &group[i]
		switch outage := cmp.Or(Outage(s.Outage), l.outage); {
		case s.Missed == nil:
		case outage == FailClosed && !s.Key.Shadow:
			return unavailable(s.Missed)
		case outage == FailOpen:
			now := l.clock.Now()
			s.Align(now)
			s.Run(new([]byte), now)
			s.Charged = false
		case !l.redis.StillExhausted(s, l.clock.Now()):
			local = append(local, i)
			continue
		}
		refused = refused || !s.Fits
	}
	if len(local) == 0 {
		return nil
	}

	steps := make([]algo.Step, 0, 4)
	for _, i := range local {
		l.share(&group[i])
		if steps = append(steps, group[i]); refused {
			steps[len(steps)-1].Verb = algo.Peek
		}
	}
	l.memory.Decide(steps)
	for n, i := range local {
		group[i].Outcome = steps[n].Outcome
	}
	return nil
}

// share cuts a step's limit down to this instance's part of it.
func (l *Limiter) share(s *algo.Step) {
	if s.Kind == algo.Ban {
		return
	}
	s.N = max(s.N/l.instances, min(s.N, 1))
	s.Capacity = max(s.Capacity/l.instances, min(s.Capacity, s.Cost))
	s.Ceiling = min(s.Ceiling, s.Capacity)
}
