package core_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/core"
)

// A waiter is a Wait that has taken its place.
type waiter struct {
	cancel func()
	// result blocks until the wait ends, and tells when that was.
	result func() (time.Duration, error)
}

func (s store) startWait(cost int64, limits ...core.Limit) waiter {
	var (
		ctx, cancel = context.WithCancel(s.Context())
		wg          sync.WaitGroup
		ended       time.Duration
		err         error
	)
	wg.Go(func() {
		err = s.WaitN(ctx, "k", cost, limits...)
		ended = time.Since(epoch)
	})
	synctest.Wait()
	return waiter{cancel, func() (time.Duration, error) {
		wg.Wait()
		return ended, err
	}}
}

func (s store) expectEnd(w waiter, at time.Duration, want error) {
	s.Helper()
	if ended, err := w.result(); ended != at || !errors.Is(err, want) {
		s.Errorf("the wait ended at %v with %v, want at %v with %v", ended, err, at, want)
	}
}

func TestWaitersOnABucketGoInOrderWithoutPolling(t *testing.T) {
	forEachCase(t, map[string][]time.Duration{
		"1/s burst 3":              {0, sec, 2 * sec, 5 * sec, 6 * sec},
		"1/s gcra 2":               {0, sec, 2 * sec, 5 * sec, 6 * sec},
		"1/s queue 3":              {0, sec, 4 * sec, 5 * sec, 8 * sec},
		"1/s burst 3, 1/2s gcra 7": {0, sec, 2 * sec, 5 * sec, 6 * sec},
		"1/s burst 3, 1/9s gcra 7": {0, sec, 2 * sec, 5 * sec, 9 * sec},
	}, func(s store, want []time.Duration) {
		instances, scripts := []store{s, s.instance()}, 0
		if s.server != nil {
			scripts = s.server.Scripts()
		}
		var waiters []waiter
		for i, cost := range []int64{1, 3, 1, 3, 1} {
			waiters = append(waiters, instances[i%2].startWait(cost, parsed(s.T, s.row)...))
		}
		for i, w := range waiters {
			s.expectEnd(w, want[i], nil)
		}
		if s.server != nil {
			wantEqual(s, "script calls", s.server.Scripts()-scripts, len(waiters))
		}
	})
}

func TestWaitersOnAWindowSleepTheTrueWait(t *testing.T) {
	want := []time.Duration{0, 0, sec, sec, 2 * sec}
	forEachCase(t, map[string][]time.Duration{
		"2/s": want, "2/s log": want, "2/s fixed": want, "2/s, ban 1h after 1/min": want,
		"2/s, 10/s queue 9": {0, 100 * ms, sec, sec + 100*ms, 2 * sec},
	}, func(s store, want []time.Duration) {
		ends := make([]time.Duration, len(want))
		together(len(ends), func(i int) {
			wantEqual(s, "error", s.Wait(s.Context(), "k", parsed(s.T, s.row)...), nil)
			ends[i] = time.Since(epoch)
		})
		if slices.Sort(ends); !slices.Equal(ends, want) {
			s.Errorf("the waits ended at %v, want %v", ends, want)
		}
	})
}

func TestHopelessWaitFailsAtOnceAndCostsNothing(t *testing.T) {
	forEachCase(t, everyAlgorithm(1, sec), func(s store, limit core.Limit) {
		s.spend(1, limit)
		ctx, cancel := context.WithTimeout(s.Context(), 999*ms)
		defer cancel()
		if err := s.Wait(ctx, "k", limit); !errors.Is(err, core.ErrDeadline) || !errors.Is(err, context.DeadlineExceeded) {
			s.Errorf("past the deadline: %v", err)
		}
		s.expectEnd(s.startWait(2, limit), 0, core.ErrOverCapacity)
		s.expectEnd(s.startWait(0, limit), 0, nil)

		ctx, cancel = context.WithTimeout(s.Context(), 1001*ms)
		defer cancel()
		s.ok(s.Wait(ctx, "k", limit))
		wantEqual(s, "end of the wait", time.Since(epoch), sec)
	})
}

func TestWaitGivesBackAWindowIfItsQueueIsTooLong(t *testing.T) {
	onEveryStore(t, func(s store) {
		limits := parsed(s.T, "5/min, 1/s queue 5")
		s.spend(2, limits...)
		ctx, cancel := context.WithTimeout(s.Context(), sec)
		defer cancel()
		wantEqual(s, "past the deadline", errors.Is(s.Wait(ctx, "k", limits...), core.ErrDeadline), true)
		s.expect(s.spend(1, limits...), passAfter(2, 2*sec))
	})
}

func TestCancelledWaitGivesItsTurnBack(t *testing.T) {
	forEachCase(t, everyAlgorithm(1, sec), func(s store, limit core.Limit) {
		s.spend(1, limit)
		w := s.startWait(1, limit)
		time.Sleep(300 * ms)
		w.cancel()
		s.expectEnd(w, 300*ms, context.Canceled)
		s.expectEnd(s.startWait(1, limit), sec, nil)
	})
}

func TestCancelledWaitNeverGivesTwoWaitersOneTurn(t *testing.T) {
	forEachCase(t, map[string]core.Limit{"token": core.TokenBucket(1, sec, 1), "leaky": core.LeakyBucket(1, sec, 1)}, func(s store, limit core.Limit) {
		s.spend(1, limit)
		first, second := s.startWait(1, limit), s.startWait(1, limit)
		first.cancel()
		s.expectEnd(first, 0, context.Canceled)
		s.expectEnd(s.startWait(1, limit), 3*sec, nil)
		s.expectEnd(second, 2*sec, nil)
	})
}

func TestAllowDoesNotJumpTheQueue(t *testing.T) {
	onEveryStore(t, func(s store) {
		limit := core.TokenBucket(1, sec, 1)
		s.spend(1, limit)
		w := s.startWait(1, limit)
		s.expect(s.spend(1, limit), refuse(0, 2*sec))
		s.Close()
		s.expectEnd(w, 0, core.ErrClosed)
	})
}
