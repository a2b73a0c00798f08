package core_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/core"
)

// A moment is one request of a timeline. A change of limits lasts until the next.
type moment struct {
	at     time.Duration
	limits string
	cost   int64
	want   verdict
}

func TestTimelines(t *testing.T) {
	const us, never = time.Microsecond, core.Never
	twelve := func(limits string, retry time.Duration) (moments []moment) {
		for i := range int64(10) {
			moments = append(moments, moment{0, limits, 1, pass(9 - i)})
		}
		return append(moments, moment{0, "", 1, refuse(0, retry)}, moment{0, "", 1, refuse(0, retry)})
	}
	forEachCase(t, map[string][]moment{
		"twelve at once, sliding window": twelve("10/min", minute),
		"twelve at once, sliding log":    twelve("10/min log", minute),
		"twelve at once, fixed window":   twelve("10/min fixed", minute),
		"twelve at once, token bucket":   twelve("10/min burst 10", 6*sec),
		"a bucket refills": {
			{0, "1/s burst 5", 5, pass(0)}, {0, "", 1, refuse(0, sec)}, {2 * sec, "", 2, pass(0)},
			{minute, "", 5, pass(0)}, {minute, "", 6, refuse(0, never)},
		},
		"a leaky bucket spaces departures": {
			{0, "1/s queue 5", 1, pass(4)}, {500 * ms, "", 1, passAfter(3, 500*ms)},
			{1000 * ms, "", 1, passAfter(3, 1000*ms)}, {1500 * ms, "", 1, passAfter(2, 1500*ms)},
			{2000 * ms, "", 1, passAfter(2, 2000*ms)}, {2500 * ms, "", 1, passAfter(1, 2500*ms)},
			{3000 * ms, "", 1, passAfter(1, 3000*ms)}, {3500 * ms, "", 1, passAfter(0, 3500*ms)},
			{4000 * ms, "", 1, passAfter(0, 4000*ms)}, {4500 * ms, "", 1, refuse(0, 500*ms)},
			{5000 * ms, "", 1, passAfter(0, 4000*ms)}, {5500 * ms, "", 1, refuse(0, 500*ms)},
		},
		"GCRA holds one more than its burst": {{0, "1/s gcra 2", 3, pass(0)}, {0, "", 1, refuse(0, sec)}},
		"a burst of one admits one":          {{0, "3/s burst 1", 1, pass(0)}, {0, "", 1, refuse(0, 333_334*us)}, {333_333 * us, "", 1, refuse(0, us)}},
		"a period under a second": {
			{0, "2/500ms", 1, pass(1)}, {0, "", 1, pass(0)}, {0, "", 1, refuse(0, 500*ms)}, {1100 * ms, "", 1, pass(1)},
		},
		"30 days":  {{0, "5/30d", 5, pass(0)}, {sec, "", 1, refuse(0, 30*day-sec)}},
		"365 days": {{0, "5/365d", 5, pass(0)}, {sec, "", 1, refuse(0, 365*day-sec)}},
		"a window slides": {
			{0, "3/min", 1, pass(2)}, {10 * sec, "", 2, pass(0)}, {20 * sec, "", 2, refuse(0, 50*sec)},
			{minute - us, "", 1, refuse(0, us)}, {minute, "", 1, pass(0)},
		},
		"past 64, neighbours leave with the later one": {
			{0, "65/64s", 1, pass(64)}, {999 * ms, "", 1, pass(63)}, {sec, "", 63, pass(0)}, {64 * sec, "", 1, refuse(0, 999*ms)},
		},
		"up to 64, neighbours leave apart": {{0, "64/64s", 1, pass(63)}, {999 * ms, "", 63, pass(0)}, {64 * sec, "", 1, pass(0)}},
		"a log is exact past 64":           {{0, "65/64s log", 1, pass(64)}, {999 * ms, "", 64, pass(0)}, {64 * sec, "", 1, pass(0)}},
		"a raised limit gives the difference": {
			{0, "10/h", 10, pass(0)}, {0, "", 1, refuse(0, hour)}, {0, "20/h", 10, pass(0)}, {0, "", 1, refuse(0, hour)},
		},
		"a lowered limit keeps what was used": {
			{0, "10/min", 4, pass(6)}, {10 * sec, "", 4, pass(2)}, {10 * sec, "3/min", 1, refuse(0, minute)},
		},
		"another period or algorithm is another state": {
			{0, "1/min", 1, pass(0)}, {0, "1/h", 1, pass(0)}, {0, "1/min log", 1, pass(0)}, {0, "1/60s", 1, refuse(0, minute)},
		},
		"a lowered rate applies from the next admission": {
			{0, "10/s burst 10", 10, pass(0)}, {500 * ms, "1/s burst 10", 5, pass(0)}, {500 * ms, "", 1, refuse(0, sec)},
		},
		"limits are charged all or none, and the tightest shows": {
			{0, "2/s, 3/min fixed", 2, pass(0)}, {0, "", 1, refuse(0, sec)}, {sec, "", 2, refuse(1, 59*sec)},
			{sec, "2/s", 0, pass(2)}, {sec, "2/s, 3/min fixed", 1, pass(0)},
		},
		"the longest wait shows":           {{0, "1/s, 1/h, 1/min", 1, pass(0)}, {0, "", 1, refuse(0, hour)}},
		"twins are charged once":           {{0, "5/s, 2/s", 1, pass(1)}, {0, "5/s", 1, pass(3)}},
		"no limit":                         {{0, "unlimited", 1e12, pass(math.MaxInt64)}, {0, "unlimited, 1/s", 1, pass(0)}},
		"the largest window":               {{0, "1000000000000/366d", 1e12 - 1, pass(1)}, {0, "", 1, pass(0)}, {0, "", 1, refuse(0, 366*day)}},
		"the fastest bucket":               {{0, "1000000000000/ms burst 1000000000000", 1e12, pass(0)}, {0, "", 1, refuse(0, us)}, {us, "", 1e9, pass(0)}},
		"a bucket of 10^12 in the longest": {{0, "999999999989/366d burst 1000000000000", 1e12, pass(0)}, {hour, "", 0, pass(113_843_351)}},
		"a ban starts at the last strike, and is not prolonged": {
			{0, "1/min, ban 1h after 3/min", 1, pass(0)}, {0, "", 1, refuse(0, minute)}, {0, "", 0, refuse(0, minute)},
			{0, "", 1, refuse(0, minute)}, {sec, "", 1, banned(hour)}, {2 * sec, "", 1, banned(hour - sec)},
			{hour, "", 1, banned(sec)}, {hour + sec, "", 1, pass(0)}, {hour + sec, "", 1, refuse(0, minute)},
		},
		"old strikes are forgotten": {
			{0, "1/h, ban 1d after 2/min", 1, pass(0)}, {0, "", 1, refuse(0, hour)},
			{minute, "", 1, refuse(0, 59*minute)}, {2*minute - us, "", 1, banned(day)},
		},
		"a short ban does not hide a long wait": {{0, "ban 1s after 1/min, 1/h", 1, pass(0)}, {0, "", 1, banned(hour)}},
		"bans escalate": {
			{0, "0/s, ban 1min after 1/min, ban 1h after 2/h", 1, banned(never)}, {0, "1/s, ban 1h after 2/h", 1, pass(0)}, {0, "", 1, banned(hour)},
		},
	}, func(s store, moments []moment) {
		var limits []core.Limit
		for _, m := range moments {
			if m.limits != "" {
				limits = parsed(s.T, m.limits)
			}
			time.Sleep(time.Until(epoch.Add(m.at)))
			s.expect(s.spend(m.cost, limits...), m.want)
		}
	})
}

func TestEveryFigureOfADecision(t *testing.T) {
	forEachCase(t, map[string]core.Decision{
		"5/10s":        {Allowed: true, Limit: 5, Remaining: 2, RefillAfter: 9500 * ms, ResetAfter: 10 * sec},
		"5/10s log":    {Allowed: true, Limit: 5, Remaining: 2, RefillAfter: 9500 * ms, ResetAfter: 10 * sec},
		"5/10s fixed":  {Allowed: true, Limit: 5, Remaining: 2, RefillAfter: 9500 * ms, ResetAfter: 9500 * ms},
		"1/s burst 5":  {Allowed: true, Limit: 5, Remaining: 2, RefillAfter: 500 * ms, ResetAfter: 2500 * ms},
		"1/s queue 5":  {Allowed: true, Limit: 5, Remaining: 2, RefillAfter: 500 * ms, ResetAfter: 2500 * ms, Delay: 1500 * ms},
		"9/s, 2/10s":   {Limit: 2, RetryAfter: 9500 * ms, RefillAfter: 9500 * ms, ResetAfter: 9500 * ms},
		"4/h, 100/10s": {Allowed: true, Limit: 4, Remaining: 1, RefillAfter: hour - 500*ms, ResetAfter: hour},
	}, func(s store, want core.Decision) {
		limits := parsed(s.T, s.row)
		s.spend(2, limits...)
		time.Sleep(500 * ms)
		wantEqual(s, "decision", s.spend(1, limits...), want)
	})
}

func TestCallersAtOneInstantGetARemainingEach(t *testing.T) {
	forEachCase(t, everyAlgorithm(40, sec), func(s store, limit core.Limit) {
		instances, decisions := []store{s, s.instance()}, make([]core.Decision, 200)
		together(len(decisions), func(i int) { decisions[i] = instances[i%2].spend(1, limit) })
		seen := map[int64]bool{}
		admitted := slices.DeleteFunc(decisions, func(d core.Decision) bool { return !d.Allowed })
		for _, d := range admitted {
			seen[d.Remaining] = d.Remaining < 40
		}
		wantEqual(s, "admitted", len(admitted), 40)
		wantEqual(s, "values of Remaining", len(seen), 40)
	})
}

func TestNoSecondHoldsMoreThanTheLimit(t *testing.T) {
	onEveryStore(t, func(s store) {
		var admitted []time.Time
		for random := rand.New(rand.NewPCG(1, 2)); time.Since(epoch) < 5*sec; time.Sleep(time.Duration(random.Int64N(90_000)) * time.Microsecond) {
			if cost := 1 + random.Int64N(20); s.spend(cost, core.PerSecond(100)).Allowed {
				admitted = append(admitted, slices.Repeat([]time.Time{time.Now()}, int(cost))...)
			}
		}
		if len(admitted) < 450 {
			s.Errorf("only %d passed in five seconds", len(admitted))
		}
		for i := 100; i < len(admitted); i++ {
			if span := admitted[i].Sub(admitted[i-100]); span < sec {
				s.Fatalf("101 passed in %v", span)
			}
		}
	})
}

func TestBurstIsWholeAtAnyStartTime(t *testing.T) {
	onEveryStore(t, func(s store) {
		limit := core.TokenBucket(3, sec, 3)
		for range 12 {
			time.Sleep(1_234_567_891)
			for left := int64(2); left >= 0; left-- {
				s.expect(s.spend(1, limit), pass(left))
			}
			s.expect(s.spend(1, limit), refuse(0, 333_334*time.Microsecond))
		}
	})
}

func TestBucketDoesNotDrift(t *testing.T) {
	onEveryStore(t, func(s store) {
		limit := core.TokenBucket(7, sec, 2)
		s.spend(2, limit)
		for range 21 {
			time.Sleep(s.spend(0, limit).RetryAfter)
			s.expect(s.spend(1, limit), pass(0))
		}
		wantEqual(s, "time for 21 tokens", time.Since(epoch), 3*sec)
	})
}

func TestEdgeOfAFixedWindowIsOldOrNew(t *testing.T) {
	type edge struct {
		at        time.Duration
		remaining int64
		reset     time.Duration
	}
	forEachCase(t, map[string]edge{
		"just before": {5*sec - time.Microsecond, 39, time.Microsecond},
		"exactly":     {5 * sec, 99, 5 * sec},
		"just after":  {5*sec + 400*time.Microsecond, 99, 5 * sec},
	}, func(s store, e edge) {
		limit := core.FixedWindow(100, 5*sec)
		s.spend(60, limit)
		time.Sleep(e.at)
		d := s.spend(1, limit)
		wantEqual(s, "figures", edge{e.at, d.Remaining, d.ResetAfter}, e)
	})
}

func TestRefusalsAndPeeksCostNothing(t *testing.T) {
	forEachCase(t, everyAlgorithm(10, minute), func(s store, limit core.Limit) {
		for range 20 {
			s.expect(s.spend(0, limit), pass(10))
		}
		s.expect(s.spend(11, limit), refuse(10, core.Never))
		if s.server != nil {
			wantEqual(s, "keys made", len(s.keys()), 0)
		}
		s.expect(s.spend(1, limit), pass(9))
		s.spend(7, limit)
		wantEqual(s, "cost 5 allowed", s.spend(5, limit).Allowed, false)
		s.expect(s.spend(1_000_000, limit), refuse(2, core.Never))
		d, err := s.Peek(s.Context(), "k", limit)
		s.ok(err)
		s.expect(d, pass(2))
		wantEqual(s, "cost 2 allowed", s.spend(2, limit).Allowed, true)
		wantEqual(s, "peek allowed", s.spend(0, limit).Allowed, false)
	})
}

func TestRouteLimitInsideAGroupLimit(t *testing.T) {
	onEveryStore(t, func(s store) {
		group, route := core.NewCheck("k", core.PerMinute(10)).Named("group"), core.NewCheck("k", core.PerMinute(3)).Named("route")
		for _, want := range []verdict{pass(2), pass(1), pass(0), refuse(0, minute), refuse(0, minute)} {
			s.expect(s.charge(group, route).Decision, want)
		}
		wantEqual(s, "the group has left", s.left(group), 7)
	})
}

func TestLimitOfZeroRefuses(t *testing.T) {
	limits := everyAlgorithm(0, sec)
	limits["quota"], limits["slots"] = core.Quota(0, core.Day, "UTC"), core.Concurrent(0, sec)
	limits["no refill"], limits["no burst"] = core.TokenBucket(0, sec, 5), core.TokenBucket(5, sec, 0)
	forEachCase(t, limits, func(s store, limit core.Limit) {
		s.expect(s.charge(core.NewCheck("k", limit)).Decision, refuse(0, core.Never))
		s.expect(s.spend(0, limit), refuse(0, core.Never))
	})
}

func TestRetryAfterIsTheShortestWait(t *testing.T) {
	forEachCase(t, everyAlgorithm(70, 7*sec+ms), func(s store, limit core.Limit) {
		random, waits := rand.New(rand.NewPCG(3, 4)), 0
		for waits < 5 {
			time.Sleep(time.Duration(random.Int64N(300_000)) * time.Microsecond)
			cost := 1 + random.Int64N(40)
			if d := s.spend(cost, limit); !d.Allowed {
				waits++
				time.Sleep(d.RetryAfter - time.Microsecond)
				wantEqual(s, "wait left", s.spend(cost, limit).RetryAfter, time.Microsecond)
				time.Sleep(time.Microsecond)
				wantEqual(s, "allowed on time", s.spend(cost, limit).Allowed, true)
			}
		}
	})
}

func TestRaisingTheLimitOfAHammeredKey(t *testing.T) {
	forEachCase(t, everyAlgorithm(10, hour), func(s store, limit core.Limit) {
		raised := everyAlgorithm(20, hour)[s.row]
		for _, limit := range []core.Limit{limit, raised} {
			allowed := make([]bool, 100)
			together(len(allowed), func(i int) { allowed[i] = s.spend(1, limit).Allowed })
			wantEqual(s, "admitted", len(slices.DeleteFunc(allowed, func(ok bool) bool { return !ok })), 10)
		}
	})
}

func TestResetForgetsOneKey(t *testing.T) {
	forEachCase(t, everyAlgorithm(2, hour), func(s store, limit core.Limit) {
		ban := core.Ban(1, minute, day)
		s.spendOn("other", 1, limit)
		s.spend(2, limit, ban)
		s.expect(s.spend(1, limit, ban), banned(day))
		s.expect(s.instance().spend(0, limit, ban), banned(day))
		s.ok(s.Reset(s.Context(), "k", limit, ban))
		s.ok(s.Reset(s.Context(), "unknown", limit, ban))
		if s.server != nil {
			wantEqual(s, "keys left", len(s.keys()), 1)
		}
		s.expect(s.spend(2, limit, ban), pass(0))
		s.expect(s.spendOn("other", 0, limit), pass(1))
	})
}

func TestKeysAndNamesAreData(t *testing.T) {
	long := strings.Repeat("x", 1<<20)
	keys := []string{"", "a", "A", "a:b", ":", "{}", "a}b", "{x}y", "*", "\x00", "\xff\r\n", long[:128], long[:129], long, long + "y"}
	onEveryStore(t, func(s store) {
		for _, want := range []bool{true, false} {
			together(len(keys), func(i int) {
				for _, name := range []string{"", "a", "a:", "a%3A", "~a"} {
					wantEqual(s, "allowed", s.charge(core.NewCheck(keys[i], core.PerHour(1)).Named(name)).Allowed, want)
				}
			})
		}
		if s.server != nil {
			for _, key := range s.keys() {
				wantEqual(s, "key is short", len(key) < 160, true)
			}
		}
	})
}
