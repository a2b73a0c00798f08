package core_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/ratelimit/ratelimit/core"
)

// verbs returns each way to ask a limiter about key "k".
func (s store) verbs(ctx context.Context, cost int64, limits ...core.Limit) map[string]error {
	errs := map[string]error{}
	d, err := s.AllowN(ctx, "k", cost, limits...)
	c, errAll := s.AllowAll(ctx, core.NewCheck("k", limits...).Cost(cost))
	wantEqual(s, "allowed despite an error", d.Allowed || c.Allowed, false)
	errs["AllowN"], errs["AllowAll"], errs["WaitN"] = err, errAll, s.WaitN(ctx, "k", cost, limits...)
	if cost == 1 {
		errs["Reset"] = s.Reset(ctx, "k", limits...)
		_, errs["Peek"] = s.Peek(ctx, "k", limits...)
		_, errs["Inspect"] = s.Inspect(ctx, core.NewCheck("k", limits...))
	}
	return errs
}

func (s store) expectErrors(errs map[string]error, want error) {
	s.Helper()
	for verb, err := range errs {
		if !errors.Is(err, want) {
			s.Errorf("%s: got %v, want %v", verb, err, want)
		}
	}
}

func TestInvalidLimitsAreErrors(t *testing.T) {
	forEachCase(t, map[string][]core.Limit{
		"none":           nil,
		"zero":           {{}},
		"negative":       {core.PerSecond(-1)},
		"huge":           {core.PerSecond(1e12 + 1)},
		"brief":          {core.FixedWindow(1, ms-1)},
		"long":           {core.FixedWindow(1, 366*day+1)},
		"negative burst": {core.GCRA(1, sec, -1)},
		"huge burst":     {core.GCRA(1, sec, 1e12)},
		"huge log":       {core.SlidingLog(100_001, sec)},
		"unknown zone":   {core.Quota(1, core.Day, "Mars/Olympus")},
		"local zone":     {core.Quota(1, core.Day, "Local")},
		"unknown unit":   {core.Quota(1, "year", "UTC")},
		"brief lease":    {core.Concurrent(1, 99*ms)},
		"endless ban":    {core.Ban(1, sec, 367*day)},
		"one state":      {core.TokenBucket(1, sec, 9), core.TokenBucket(9, sec, 1)},
		"too many":       slices.Repeat([]core.Limit{core.PerSecond(1)}, 65),
	}, func(s store, limits []core.Limit) {
		errs := s.verbs(s.Context(), 1, limits...)
		errs["Validate"] = core.Validate(limits...)
		s.expectErrors(errs, core.ErrInvalidLimit)
	})
}

func TestMisuseIsAnErrorThatCanBeMatched(t *testing.T) {
	onEveryStore(t, func(s store) {
		ctx, limit := s.Context(), core.PerMinute(5)
		check := core.NewCheck("k", limit)
		c := s.charge(check)
		for _, cost := range []int64{-1, 1e12 + 1} {
			errs := s.verbs(ctx, cost, limit)
			errs["Settle"] = c.Settle(ctx, 0, cost)
			s.expectErrors(errs, core.ErrInvalidCost)
		}

		errs := map[string]error{}
		_, errs["a slot from Allow"] = s.Allow(ctx, "k", core.Concurrent(1, sec))
		_, errs["no check"] = s.AllowAll(ctx)
		_, errs["65 checks"] = s.AllowAll(ctx, slices.Repeat([]core.Check{check}, 65)...)
		s.expectErrors(errs, core.ErrInvalidLimit)

		ended, cancel := context.WithCancel(ctx)
		cancel()
		s.expectErrors(s.verbs(ended, 1, limit), context.Canceled)
		wantEqual(s, "left", s.left(check), 4)

		if s.server == nil {
			s.expectErrors(map[string]error{"Scan": s.Scan(ctx, nil, check)}, errors.ErrUnsupported)
		}
		s.ok(s.Close())
		errs = s.verbs(ctx, 1, limit)
		errs["Refund"], errs["Ping"] = c.Refund(ctx), s.Ping(ctx)
		if s.server != nil {
			errs["Scan"] = s.Scan(ctx, func([]core.Usage, int) error { return nil }, check.Named("nobody"))
		}
		s.expectErrors(errs, core.ErrClosed)
	})
}
