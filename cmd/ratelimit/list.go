package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/core"
	"github.com/ratelimit/ratelimit/policy"
)

const (
	usageHeader = "RULE\tKEY\tLIMIT\tSTATE\tLEFT\tRETRY IN\tFULL IN"
	stateOK     = "ok"
)

type usageRow struct {
	Rule  string `json:"rule"`
	Key   string `json:"key"`
	Limit string `json:"limit"`
	// Plans are those that have this limit, unless all do. Redis does not know
	// which plan a client is on.
	Plans      []string `json:"plans,omitempty"`
	State      string   `json:"state"`
	Remaining  *int64   `json:"remaining"`           // null for a ban, or no limit
	RetryAfter *float64 `json:"retry_after_seconds"` // null for never
	ResetAfter float64  `json:"reset_after_seconds"`
}

func newUsageRow(u core.Usage) usageRow {
	r := usageRow{Rule: u.Name, Key: u.Key, Limit: u.Under.String(), State: stateOK, ResetAfter: u.ResetAfter.Seconds()}
	if u.Hashed {
		r.Key = "sha256:" + u.Key
	}
	if u.Banned {
		r.State = "banned"
	} else if !u.Allowed {
		r.State = "limited"
	}
	if u.Limit != math.MaxInt64 {
		r.Remaining = &u.Remaining
	}
	if u.RetryAfter != core.Never {
		r.RetryAfter = new(u.RetryAfter.Seconds())
	}
	return r
}

func (r usageRow) cells() []string {
	state, left, retry := r.State, "", "never"
	if len(r.Plans) > 0 {
		state += " if on " + strings.Join(r.Plans, " or ")
	}
	if r.Remaining != nil {
		left = strconv.FormatInt(*r.Remaining, 10)
	}
	if r.RetryAfter != nil {
		retry = wait(*r.RetryAfter)
	}
	return []string{r.Rule, r.Key, r.Limit, state, left, retry, wait(r.ResetAfter)}
}

type listCommand struct {
	Names []string   `arg:"" name:"rule" optional:"" help:"The rules to look under; all if none is named."`
	Rules ruleFlags  `embed:""`
	Redis redisFlags `embed:"" group:"Redis"`
}

func (c *listCommand) Run(ctx context.Context, out *output) error {
	limiter, disconnect, err := c.Redis.connect(ctx)
	if err != nil {
		return err
	}
	defer disconnect()
	p, err := c.Rules.open(limiter, c.Names...)
	if err != nil {
		return err
	}
	rules := p.Rules()
	for _, name := range c.Names {
		if !slices.ContainsFunc(rules, func(r policy.RuleInfo) bool { return r.Name == name }) {
			return unknownRule(p, name)
		}
	}
	plans := plansByLimit(slices.DeleteFunc(rules, func(r policy.RuleInfo) bool {
		return r.Shadow || len(c.Names) > 0 && !slices.Contains(c.Names, r.Name)
	}))
	var checks []core.Check
	for l := range plans {
		checks = append(checks, core.NewCheck("", l.limit).Named(l.rule))
	}

	found, scanned, reported := map[[3]string]usageRow{}, 0, time.Now()
	progress := func() { fmt.Fprintf(out.stderr, "scanned %d keys, found %d\n", scanned, len(found)) }
	err = limiter.Scan(ctx, func(usages []core.Usage, seen int) error {
		for _, u := range usages {
			if !u.Allowed {
				r := newUsageRow(u)
				r.Plans = plans[ruleLimit{u.Name, u.Under}]
				found[[3]string{r.Rule, r.Key, r.Limit}] = r
			}
		}
		if scanned = seen; time.Since(reported) > time.Second {
			progress()
			reported = time.Now()
		}
		return nil
	}, checks...)
	if err != nil {
		return err
	}
	progress()
	return printRows(out, usageHeader, slices.SortedFunc(maps.Values(found), func(a, b usageRow) int {
		return cmp.Or(cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Limit, b.Limit))
	}), "Nobody is limited.")
}

type ruleLimit struct {
	rule  string
	limit core.Limit
}

// plansByLimit returns each limit of the rules, with the plans that have it, or
// with none if it holds whatever the plan.
func plansByLimit(rules []policy.RuleInfo) map[ruleLimit][]string {
	result := map[ruleLimit][]string{}
	for _, r := range rules {
		plans := map[string][]core.Limit{"no plan": r.Limits}
		maps.Copy(plans, r.Plans)
		for _, name := range slices.Sorted(maps.Keys(plans)) {
			for _, limit := range plans[name] {
				l := ruleLimit{r.Name, limit}
				if result[l] = append(result[l], name); len(result[l]) == len(plans) {
					result[l] = nil
				}
			}
		}
	}
	return result
}
