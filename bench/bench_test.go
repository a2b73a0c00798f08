package main

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/core"
)

var quick = settings{sample: 8 * time.Millisecond, repeats: 1, only: regexp.MustCompile(""), tiny: true}

func TestMain(m *testing.M) {
	serveProxyIfAsked()
	m.Run()
}

func mustMeasure(t *testing.T, r row) result {
	t.Helper()
	res, err := r.measure(quick)
	if errors.Is(err, errSkipped) {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	return res
}

func TestEveryRowPassesItsChecksAndFillsItsTable(t *testing.T) {
	for _, r := range allRows() {
		t.Run(r.id, func(t *testing.T) {
			if r.work.backend != nil {
				t.Parallel() // These mostly wait; the others read this process's heap.
			}
			res := mustMeasure(t, r)
			for _, m := range r.columns {
				if !slices.ContainsFunc(res.scores, func(s score) bool { return s.cell(m) != "" }) {
					t.Errorf("nobody has a figure for %s", m.name)
				}
			}
			for _, target := range r.targets {
				if !slices.ContainsFunc(res.scores, func(s score) bool { _, ok := res.judge(target, s); return ok }) {
					t.Errorf("nobody is judged on %v", target)
				}
			}
		})
	}
}

func TestAContenderThatDoesNotKeepItsLimitFailsTheRow(t *testing.T) {
	answering := func(r role, answer func(call int64) (bool, error)) contender {
		var calls atomic.Int64
		return contender{role: r, open: func(*site) func() decider {
			return shared(func(int) (bool, error) { return answer(calls.Add(1)) })
		}}
	}
	admitting := func(n int64) contender {
		return answering(peer, func(call int64) (bool, error) { return call <= n, nil })
	}
	failingOnce := func(r role) contender {
		return answering(r, func(call int64) (bool, error) {
			if call == 31 {
				return false, errors.New("lost")
			}
			return call <= 30, nil
		})
	}
	closed := slidingWindow.contender(func(s *site) *core.Limiter {
		l := s.limiter()
		_ = l.Close()
		return l
	})
	tests := map[string]struct {
		contender contender
		want      string
	}{
		"exact":               {admitting(30), ""},
		"one too many":        {admitting(31), "admitted 31 "},
		"one too few":         {admitting(29), "admitted 29 "},
		"a peer's one error":  {failingOnce(peer), ""},
		"our one error":       {failingOnce(held), "requests failed: lost"},
		"a peer never works":  {answering(peer, func(int64) (bool, error) { return false, errors.New("down") }), "down"},
		"our limiter is shut": {closed, core.ErrClosed.Error()},
		"headers are missing": {middleware("", held, true, func(*site) service { return stdService() }), errHeaders.Error()},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			work := workload{callers: 2, keys: 3, plans: every(quota{10, year}), history: 20}
			_, err := row{work: work, contenders: []contender{test.contender}}.measure(quick)
			if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want %q", err, test.want)
			}
		})
	}
}

func TestADegradedDecisionFailsTheRow(t *testing.T) {
	// The server answers, so its figures can be read, but refuses to run scripts.
	noScripts := func(s *site) {
		oneRedis(s)
		s.must(s.nodes[0].Do(ctx, "ACL", "SETUSER", "default", "-@scripting").Err())
	}
	for _, c := range []contender{slidingWindow.contender(defaults), oneRule.contender()} {
		work := workload{backend: noScripts, callers: 1, keys: 1, plans: every(vast)}
		_, err := row{work: work, contenders: []contender{c}}.measure(quick)
		if errors.Is(err, errSkipped) {
			t.Skip(err)
		} else if err == nil || !strings.Contains(err.Error(), "degraded") {
			t.Errorf("%s: got %v, want a report of degraded decisions", c.name, err)
		}
	}
}

func TestEveryLimiterAdmitsItsLimitAndNoMore(t *testing.T) {
	rows := map[string]row{
		"memory": {contenders: slices.Concat(allOurs(), memoryPeers())},
		"Redis":  {contenders: slices.Concat(allOurs(), redisPeers()), work: workload{backend: oneRedis}},
	}
	for _, f := range frameworks() {
		rows[f.name] = row{contenders: append(mapSlice(mainAlgorithms, f.ours), f.inMemory...)}
	}
	for name, r := range rows {
		t.Run(name, func(t *testing.T) {
			r.work = workload{backend: r.work.backend, callers: 2, keys: 5, plans: every(quota{3, day}), history: 5}
			for _, s := range mustMeasure(t, r).scores {
				if s.figures[admitted] != 0 {
					t.Errorf("%s admitted %v of the requests to spent keys", s.name, s.figures[admitted])
				}
			}
		})
	}
}

func TestTheMostThatAQuotaAllows(t *testing.T) {
	for _, test := range []struct {
		elapsed time.Duration
		refills bool
		want    int64
	}{
		{0, true, 10}, {30 * time.Second, true, 15}, {90 * time.Second, true, 25},
		{0, false, 10}, {59 * time.Second, false, 10}, {90 * time.Second, false, 20},
	} {
		if got := (quota{10, time.Minute}).most(test.elapsed, test.refills); got != test.want {
			t.Errorf("%+v: got %d", test, got)
		}
	}
}

func TestWalkChargesTheKeysThatACallerPassed(t *testing.T) {
	l := newLedger(workload{keys: 3})
	end := l.walk([]int32{0, 1, 1, 2}, 3, 10)
	if want := []int64{3, 4, 3}; end != 1 || !slices.Equal(l.perKey, want) {
		t.Errorf("ended at %d with %v, want 1 and %v", end, l.perKey, want)
	}
}

func example() result {
	entry := func(name string, r role, perSecond, slowest float64) score {
		return score{contender{name: name, role: r}, figures{rate: perSecond, p99: slowest}}
	}
	return result{
		row{id: "example", work: workload{plans: every(modest)}, columns: []*metric{rate},
			targets: []target{times(2, rate), times(1, p99), under(15, p99)}},
		[]score{
			entry("sliding window", held, 3000, 20), entry("fixed window", held, 1500, 5), entry("GCRA", beside, 500, 20),
			entry("fast", peer, 1000, 40), entry("steady", peer, 100, 10), entry("idle", aside, 9000, 1),
		},
	}
}

func TestOursIsJudgedAgainstTheBestPeerOnEachFigure(t *testing.T) {
	want := [][]string{
		{"contender", "decisions/s", "decisions/s ratio ≥ 2x", "p99 ratio ≥ 1x", "p99 under 15 ns"},
		{"sliding window", "3k", "3x met", "0.5x MISSED", "MISSED"},
		{"fixed window", "1.5k", "1.5x MISSED", "2x met", "met"},
		{"GCRA", "500", "0.5x", "0.5x", ""},
		{"fast", "1k", "(to this)", "", ""},
		{"steady", "100", "", "(to this)", ""},
		{"idle", "9k", "", "", ""},
	}
	if got := example().table(); !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func TestPublishReplacesOnlyTheResults(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, pageName)
	republish := func(page string) (string, error) {
		if err := os.WriteFile(path, []byte(page), 0o600); err != nil {
			t.Fatal(err)
		}
		err := publish(dir, "setup", []result{example()})
		text, _ := os.ReadFile(path)
		return string(text), err
	}

	page, err := republish("above\n" + startMark + "stale" + finishMark + "\nbelow")
	want := regexp.MustCompile(`(?s)^above\n` + startMark + `\n\nsetup\n.*\| 3x met \|.*` + finishMark + `\nbelow$`)
	if err != nil || !want.MatchString(page) || strings.Contains(page, "stale") {
		t.Errorf("got %v and\n%s", err, page)
	}
	if chart, _ := os.ReadFile(filepath.Join(dir, chartName)); !strings.Contains(string(chart), "example: p99") {
		t.Error("the chart lacks a line that ours loses")
	}
	if page, err := republish("no marks"); err == nil || page != "no marks" {
		t.Errorf("a page without marks gave %v and %q", err, page)
	}
}
