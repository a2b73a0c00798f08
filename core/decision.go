package core

import (
	"math"
	"time"

	"github.com/ratelimit/ratelimit/internal/algo"
)

// Never is the RetryAfter of a request that no wait will let through: its cost
// is above the limit's capacity, or the limit is 0.
const Never time.Duration = math.MaxInt64

// A Decision is the answer to a request. Its figures are those of the tightest
// limit: the one with the least remaining if the request is allowed, and the one
// with the longest wait if not.
//
// The examples are for TokenBucket(1, time.Second, 5), just after three requests
// to a new key.
type Decision struct {
	// Allowed reports whether the request may go ahead.
	Allowed bool
	// Degraded reports that Redis was missed, and the [Outage] policy decided.
	Degraded bool
	// Banned reports a refusal by a [Ban].
	Banned bool

	// Limit is the capacity: 5. It is [math.MaxInt64] if no limit applies.
	Limit int64
	// Remaining is what is left after this request: 2.
	Remaining int64

	// RetryAfter is 0 if the request is allowed, and otherwise the shortest wait
	// after which it would pass, or [Never]. For a cost of 4 it would be 2 s.
	// Nobody knows when a [Concurrent] slot will be freed, so there it is a hint
	// of at most a second.
	RetryAfter time.Duration
	// RefillAfter is the time until Remaining grows: 1 s.
	RefillAfter time.Duration
	// ResetAfter is the time until the whole budget is back: 3 s.
	ResetAfter time.Duration
	// Delay is how long to hold the request, for its turn in a [LeakyBucket].
	Delay time.Duration
}

const (
	everyCheck = ^uint64(0)
	slotRetry  = time.Second
)

func duration(micros int64) time.Duration {
	if micros == algo.Never {
		return Never
	}
	return time.Duration(micros) * time.Microsecond
}

// conclude sets a zero Decision to that of a call with one key.
func (d *Decision) conclude(steps []algo.Step, err error) {
	if err == nil {
		d.summarize(steps, everyCheck)
	} else {
		*d = failure(err)
	}
}

// summarize sets a zero Decision to that of the steps that belong to a set of
// checks. It returns the step whose figures it shows, if any.
func (d *Decision) summarize(steps []algo.Step, checks uint64) (tightest *algo.Step) {
	var ban *algo.Step
	for i := range steps {
		s := &steps[i]
		if s.Checks&checks == 0 {
			continue
		}
		d.Degraded = d.Degraded || s.Missed != nil
		if s.Charged {
			d.Delay = max(d.Delay, duration(s.Delay))
		}
		if s.Kind == algo.Ban {
			if !s.Fits && (ban == nil || s.Retry > ban.Retry) {
				ban = s
			}
		} else if tightest == nil || tighter(s, tightest) {
			tightest = s
		}
	}

	d.Allowed, d.Limit, d.Remaining = true, math.MaxInt64, math.MaxInt64
	if s := tightest; s != nil {
		d.Allowed, d.Limit, d.Remaining = s.Fits, s.Capacity, s.Remaining
		d.RetryAfter, d.RefillAfter, d.ResetAfter = retryAfter(s), duration(s.Next), duration(s.Reset)
		if s.Lease {
			d.RefillAfter, d.ResetAfter = min(d.RefillAfter, slotRetry), min(d.ResetAfter, slotRetry)
		}
	}
	if ban != nil {
		wait := duration(ban.Retry)
		d.Allowed, d.Banned, d.Remaining = false, true, 0
		d.RetryAfter, d.RefillAfter, d.ResetAfter = max(d.RetryAfter, wait), max(d.RefillAfter, wait), max(d.ResetAfter, wait)
	}
	return tightest
}

func retryAfter(s *algo.Step) time.Duration {
	if s.Lease && s.Retry != algo.Never {
		return min(duration(s.Retry), slotRetry)
	}
	return duration(s.Retry)
}

func tighter(a, b *algo.Step) bool {
	switch {
	case a.Fits != b.Fits:
		return b.Fits
	case retryAfter(a) != retryAfter(b):
		return retryAfter(a) > retryAfter(b)
	case a.Remaining != b.Remaining:
		return a.Remaining < b.Remaining
	}
	return a.Reset > b.Reset
}
