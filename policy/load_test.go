package policy_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/policy"
)

const (
	reloaded    = "file was reloaded"
	notReloaded = "old policy stays in force"
)

func TestReloadKeepsWhatWasUsed(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		s.load(perHour(2)).expect("200 200 429", "GET /")
		write(t, s.path, "rules: [{name: new, limit: 9/h}, {name: api, limit: 3/h}]")
		must(t, s.policy.Reload())
		s.expect("200 429", "GET /")

		write(t, s.path, perHour(100)+"    cots: 2\n")
		expectInvalid(t, s.policy.Reload(), ":4: ")
		s.expect("429", "GET /")
		s.expectLogged(1, reloaded)
		s.expectLogged(1, "cots")
	})
}

// A request that mixed the two editions would show the wrong limit for its style.
func TestReloadIsAtomicUnderLoad(t *testing.T) {
	const budget = 1_000_000
	editions := [...]string{
		fmt.Sprintf("rules: [{name: total, limit: %d/d fixed}, {name: a, limit: 500000/h}]", budget),
		fmt.Sprintf("headers: spring\nrules: [{name: b, limit: 400000/h}, {name: total, limit: %d/d fixed}]", budget),
	}
	s := newSite(t, nil).load(editions[0])
	var (
		clients sync.WaitGroup
		sent    atomic.Int64
	)
	const each = 2000
	for range 4 {
		clients.Go(func() {
			for range each {
				w := s.send("GET /")
				sent.Add(1)
				if got := w.Header().Get("X-RateLimit-Limit") + "/" + w.Header().Get("X-RateLimit-Burst-Capacity"); got != "500000/" && got != "/400000" {
					t.Errorf("status %d with headers %v", w.Code, w.Header())
				}
			}
		})
	}
	for i := 1; sent.Load() < 4*each; i++ {
		write(t, s.path, editions[i%2])
		must(t, s.policy.Reload())
	}
	clients.Wait()
	s.expectLeft("total", caller, budget-4*each)
}

// watch starts Watch, and leaves the test's clock between two of its readings.
func (s *site) watch() {
	go func() {
		if err := s.policy.Watch(s.t.Context()); !errors.Is(err, context.Canceled) {
			s.t.Errorf("Watch returned %v", err)
		}
	}()
	time.Sleep(time.Second + time.Millisecond)
}

// expectLimitAfter waits, and compares the limit in force.
func (s *site) expectLimitAfter(wait time.Duration, want int64) {
	s.t.Helper()
	time.Sleep(wait)
	s.expectLeft("api", caller, want)
}

const twoReadings = 500 * time.Millisecond

func TestWatchFollowsEditorsRenames(t *testing.T) {
	inMemory(t, func(t *testing.T, s *site) {
		s.load(perHour(1)).watch()
		for n := 2; n <= 4; n++ {
			must(t, os.Rename(s.path, s.path+"~"))
			write(t, s.path+".new", perHour(n))
			time.Sleep(twoReadings / 2)
			must(t, os.Rename(s.path+".new", s.path))
			s.expectLimitAfter(twoReadings, int64(n))
		}
		time.Sleep(time.Minute)
		s.expectLogged(3, reloaded)
		s.expectLogged(0, notReloaded)
	})
}

func TestWatchFollowsConfigMapSwaps(t *testing.T) {
	inMemory(t, func(t *testing.T, s *site) {
		dir := t.TempDir()
		in := func(name string) string { return filepath.Join(dir, name) }
		publish := func(n int) { // as the kubelet does
			version := fmt.Sprint("..v", n)
			must(t, os.Mkdir(in(version), 0o700))
			write(t, in(version+"/policy.yaml"), perHour(n))
			must(t, os.Symlink(version, in("..data_tmp")))
			must(t, os.Rename(in("..data_tmp"), in("..data")))
			must(t, os.RemoveAll(in(fmt.Sprint("..v", n-1))))
		}
		if err := os.Symlink("..data/policy.yaml", in("policy.yaml")); err != nil {
			t.Skip(err)
		}
		publish(1)
		var err error
		s.policy, err = policy.Load(s.limiter, in("policy.yaml"))
		must(t, err)
		s.watch()
		for n := 2; n <= 4; n++ {
			publish(n)
			s.expectLimitAfter(twoReadings, int64(n))
		}
	})
}

func TestWatchOutlivesBadFilesAndLogsEachOnce(t *testing.T) {
	inMemory(t, func(t *testing.T, s *site) {
		s.load(perHour(1)).watch()
		must(t, os.Remove(s.path))
		s.expectLimitAfter(time.Minute, 1)
		s.expectLogged(1, "open "+s.path)
		for i, half := range []string{"", "rules:\n  - name: ap", "rules:\n  - name: api\n    limit: 20"} {
			write(t, s.path, half)
			s.expectLimitAfter(time.Minute, 1)
			s.expectLogged(i+2, notReloaded)
		}
		write(t, s.path, perHour(2))
		s.expectLimitAfter(twoReadings, 2)
	})
}

func TestWatchSkipsValidHalfOfFileBeingWritten(t *testing.T) {
	inMemory(t, func(t *testing.T, s *site) {
		const half = "rules:\n  - {name: other, limit: 1/h}\n"
		s.load(perHour(1)).watch()
		write(t, s.path, half)
		s.expectLimitAfter(twoReadings/2, 1)
		write(t, s.path, half+"  - {name: api, limit: 2/h}\n")
		s.expectLimitAfter(twoReadings, 2)
		s.expectLogged(1, reloaded)
	})
}

func TestWatchUndoesReloadOfChangeItNeverSaw(t *testing.T) {
	inMemory(t, func(t *testing.T, s *site) {
		s.load(perHour(1)).watch()
		write(t, s.path, perHour(2))
		must(t, s.policy.Reload())
		write(t, s.path, perHour(1))
		s.expectLimitAfter(twoReadings, 1)
	})
}

func TestPolicyWithoutFileSaysSo(t *testing.T) {
	p := newSite(t, nil).policy
	_, err := p.Explain(caller)
	for _, err := range []error{err, p.Reload(), p.Watch(t.Context())} {
		expectInvalid(t, err, "not loaded from a file")
	}
}
