package core

import (
	"fmt"
	"time"

	"github.com/ratelimit/ratelimit/internal/calendar"
)

const (
	maxCount      = 1_000_000_000_000
	maxLog        = 100_000
	maxConcurrent = 10_000
	day           = 24 * time.Hour
	maxPeriod     = 366 * day
)

// An algorithm's value is the letter that names it in Redis keys.
type algorithm byte

const (
	slidingWindow algorithm = 'w'
	slidingLog    algorithm = 'l'
	fixedWindow   algorithm = 'f'
	tokenBucket   algorithm = 't'
	leakyBucket   algorithm = 'q'
	gcra          algorithm = 'g'
	quota         algorithm = 'k'
	concurrent    algorithm = 'c'
	ban           algorithm = 'b'
	unlimited     algorithm = 'u'
)

// A Limit says how much a key may use, and by which algorithm. Limits can be
// compared, and [Parse] reads what String writes.
//
// Counts run from 0, which refuses everything, to 10^12, and periods from 1 ms
// to 366 days. A Limit outside those bounds is reported when it is used, or by
// [Validate]. So is the zero Limit.
type Limit struct {
	algorithm algorithm
	n         int64
	size      int64 // the capacity; for a ban, its length
	period    time.Duration
	calendar  *calendar.Calendar
}

// PerSecond returns a [SlidingWindow] of n a second.
func PerSecond(n int64) Limit { return SlidingWindow(n, time.Second) }

// PerMinute returns a [SlidingWindow] of n a minute.
func PerMinute(n int64) Limit { return SlidingWindow(n, time.Minute) }

// PerHour returns a [SlidingWindow] of n an hour.
func PerHour(n int64) Limit { return SlidingWindow(n, time.Hour) }

// PerDay returns a [SlidingWindow] of n in 24 hours.
func PerDay(n int64) Limit { return SlidingWindow(n, day) }

// SlidingWindow admits at most n in any span of one period. It is the one to
// choose when in doubt. Up to n = 64 it is exact; above that it keeps its state
// small by forgetting a request up to period/64 late.
func SlidingWindow(n int64, period time.Duration) Limit {
	return Limit{algorithm: slidingWindow, n: n, size: n, period: period}
}

// SlidingLog admits at most n in any span of one period, and is exact for any n
// up to 100,000. Its state grows with each request that it admits.
func SlidingLog(n int64, period time.Duration) Limit {
	return Limit{algorithm: slidingLog, n: n, size: n, period: period}
}

// FixedWindow admits n in a window that opens at a key's first request. It is
// the cheapest, but up to 2n can pass around the edge between two windows.
func FixedWindow(n int64, period time.Duration) Limit {
	return Limit{algorithm: fixedWindow, n: n, size: n, period: period}
}

// TokenBucket starts with burst tokens, and refills smoothly at n per period.
func TokenBucket(n int64, period time.Duration, burst int64) Limit {
	return Limit{algorithm: tokenBucket, n: n, size: burst, period: period}
}

// LeakyBucket is a queue that holds capacity requests and releases n per period.
// It admits as a [TokenBucket] does, and sets [Decision.Delay] so that requests
// leave period/n apart across all instances.
func LeakyBucket(n int64, period time.Duration, capacity int64) Limit {
	return Limit{algorithm: leakyBucket, n: n, size: capacity, period: period}
}

// GCRA is redis-cell's CL.THROTTLE: a [TokenBucket] of maxBurst + 1.
func GCRA(n int64, period time.Duration, maxBurst int64) Limit {
	return Limit{algorithm: gcra, n: n, size: maxBurst + 1, period: period}
}

// A CalendarUnit is the period of a [Quota].
type CalendarUnit string

// The units of a [Quota]. A week starts on Monday.
const (
	Hour  = CalendarUnit(calendar.Hour)
	Day   = CalendarUnit(calendar.Day)
	Week  = CalendarUnit(calendar.Week)
	Month = CalendarUnit(calendar.Month)
)

// Quota admits n in each calendar hour, day, week or month of an IANA time zone,
// such as "UTC" or "Europe/Paris". A program that runs without the system's zone
// files should import time/tzdata.
func Quota(n int64, unit CalendarUnit, zone string) Limit {
	c := calendar.For(calendar.Unit(unit), zone)
	return Limit{algorithm: quota, n: n, size: n, period: c.Length, calendar: c}
}

// Concurrent admits n requests at a time, up to 10,000. Each holds one slot,
// whatever its cost, from [Limiter.AllowAll] until [Charge.Release]. The slots of
// a process that dies are free again within the lease.
func Concurrent(n int64, lease time.Duration) Limit {
	return Limit{algorithm: concurrent, n: n, size: n, period: lease}
}

// Ban refuses a key for the given length of time, once the limits beside it have
// refused the key so many times within a period. Refusals during a ban do not
// prolong it, and [Limiter.Reset] lifts it.
func Ban(refusals int64, within, length time.Duration) Limit {
	return Limit{algorithm: ban, n: refusals, size: int64(length), period: within}
}

// Unlimited admits everything and keeps no state. It is for a plan without a limit.
func Unlimited() Limit { return Limit{algorithm: unlimited} }

// Count returns how many the limit admits in a period, in the long run.
func (l Limit) Count() int64 { return l.n }

// Period returns the limit's period. A calendar month counts as 31 days, and a
// [Concurrent] limit has none.
func (l Limit) Period() time.Duration {
	if l.algorithm == concurrent {
		return 0
	}
	return l.period
}

// capacity returns the most that a rested key can spend at once.
func (l *Limit) capacity() int64 {
	if l.n == 0 || l.algorithm == ban {
		return l.n
	}
	return l.size
}

// flaw returns what is wrong with the limit, or "".
func (l *Limit) flaw() string {
	switch a := l.algorithm; {
	case a == 0:
		return "it is the zero Limit"
	case a == unlimited:
		return ""
	case a == quota && l.calendar.Err != nil:
		return l.calendar.Err.Error()
	case l.n < 0 || l.n > maxCount:
		return "the count must be from 0 to 10^12"
	case l.period < time.Millisecond || l.period > maxPeriod:
		return "the period must be from 1 ms to 366 days"
	case a == ban:
		if length := time.Duration(l.size); l.n == 0 || length < time.Millisecond || length > maxPeriod {
			return "a ban needs at least one refusal, and a length from 1 ms to 366 days"
		}
	case l.size < 0 || l.size > maxCount || a == gcra && l.size == 0:
		return "the burst must not be negative, nor the capacity above 10^12"
	case a == slidingLog && l.n > maxLog:
		return "a sliding log holds at most 100,000; use a sliding window"
	case a == concurrent && (l.n > maxConcurrent || l.period < 100*time.Millisecond):
		return "a concurrency limit has at most 10,000 slots, and a lease of at least 100 ms"
	}
	return ""
}

// String returns the limit as [Parse] reads it, such as "10/s burst 20".
func (l Limit) String() string {
	rate := fmt.Sprintf("%d/%s", l.n, formatPeriod(l.period))
	switch l.algorithm {
	case slidingWindow:
		return rate
	case slidingLog:
		return rate + " log"
	case fixedWindow:
		return rate + " fixed"
	case tokenBucket:
		return fmt.Sprintf("%s burst %d", rate, l.size)
	case leakyBucket:
		return fmt.Sprintf("%s queue %d", rate, l.size)
	case gcra:
		return fmt.Sprintf("%s gcra %d", rate, l.size-1)
	case quota:
		return fmt.Sprintf("%d/%s calendar %s", l.n, l.calendar.Unit, l.calendar.Zone)
	case concurrent:
		return fmt.Sprintf("%d concurrent lease %s", l.n, formatDuration(l.period))
	case ban:
		return fmt.Sprintf("ban %s after %s", formatDuration(time.Duration(l.size)), rate)
	case unlimited:
		return "unlimited"
	}
	return "no limit given"
}
