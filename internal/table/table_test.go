package table

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/internal/clock"
)

func idOf(n int) ID { return ID{Low: uint64(n)}.With(uint64(n)) }

func put(table *Table[int], n int, weight float32, life time.Duration) {
	e := table.Lock(idOf(n))
	defer e.Unlock()
	e.Weight, e.Expires = weight, table.clock.Now()+life.Microseconds()
}

func TestEvictionTakesTheExpiredThenTheLightestThenTheSoonest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := New[int](clock.New(), 4)
		defer table.Close()
		put(table, 0, 9, 0)
		put(table, 1, 1, time.Hour)
		put(table, 2, 2, time.Second)
		put(table, 3, 2, time.Minute)
		for n := range 4 {
			if put(table, 4+n, 5, time.Hour); table.Find(idOf(n)) != nil || table.Len() != 4 {
				t.Fatalf("entry %d should have gone, leaving 4 of %d", n, table.Len())
			}
		}
	})
}

func TestSweepDropsOnlyTheExpired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := New[int](clock.New(), 10)
		defer table.Close()
		for range 2 { // The timer stops with the last entry, and must start again.
			put(table, 0, 0, time.Second)
			put(table, 1, 0, time.Minute)
			stale := table.Find(idOf(0))
			time.Sleep(time.Minute - time.Second)
			if table.Len() != 1 || stale.Lock() {
				t.Fatalf("%d entries are left, want only the second", table.Len())
			}
			if time.Sleep(time.Minute); table.Len() != 0 {
				t.Fatal("the second entry is still there")
			}
		}
	})
}

func TestRacingWritersStayWithinTheBoundAndLoseNoUpdate(t *testing.T) {
	const most, writers, each = 10_000, 4, 10_000
	table := New[int](clock.New(), most)
	defer table.Close()
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			for i := range each {
				put(table, 1+w*each+i, 0, time.Hour)
				e := table.Lock(idOf(0))
				e.Value, e.Weight, e.Expires = e.Value+1, 1, 1<<62
				e.Unlock()
			}
		})
	}
	wg.Wait()
	if count := table.Find(idOf(0)).Value; table.Len() > most || count != writers*each {
		t.Errorf("%d entries, and the shared one counted %d", table.Len(), count)
	}
}
