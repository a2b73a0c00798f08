package core_test

import (
	"testing"
	"time"
	_ "time/tzdata"
)

func TestQuotaEndsWithItsCalendarUnit(t *testing.T) {
	type edge struct {
		limit, at string
		next      time.Duration // the length of the unit that starts then
	}
	forEachCase(t, map[string]edge{
		"a short day":        {"2/day calendar Europe/Paris", "2030-03-31T00:00:00+01:00", 23 * hour},
		"a long day":         {"2/day calendar Europe/Paris", "2030-10-27T00:00:00+02:00", 25 * hour},
		"a repeated hour":    {"2/hour calendar Europe/Paris", "2030-10-27T02:00:00+02:00", hour},
		"a skipped midnight": {"2/day calendar America/Havana", "2030-03-10T01:00:00-04:00", 23 * hour},
		"a double midnight":  {"2/day calendar America/Havana", "2030-11-03T00:00:00-04:00", 25 * hour},
		"Lord Howe's day":    {"2/day calendar Australia/Lord_Howe", "2030-04-07T00:00:00+11:00", 24*hour + 30*minute},
		"Lord Howe's hour":   {"2/hour calendar Australia/Lord_Howe", "2030-10-06T02:30:00+11:00", 30 * minute},
		"Kathmandu's hour":   {"2/hour calendar Asia/Kathmandu", "2030-06-01T09:00:00+05:45", hour},
		"a week":             {"2/week calendar America/New_York", "2030-03-04T00:00:00-05:00", 7*day - hour},
		"February":           {"2/month calendar", "2030-02-01T00:00:00Z", 28 * day},
		"a leap February":    {"2/month calendar", "2032-02-01T00:00:00Z", 29 * day},
		"the longest month":  {"2/month calendar Europe/Paris", "2030-10-01T00:00:00+02:00", 31*day + hour},
		"a new year":         {"2/month calendar Pacific/Kiritimati", "2031-01-01T00:00:00+14:00", 31 * day},
	}, func(s store, e edge) {
		limits := parsed(s.T, e.limit)
		at, err := time.Parse(time.RFC3339, e.at)
		s.ok(err)
		time.Sleep(time.Until(at) - sec)
		s.expect(s.spend(2, limits...), pass(0))
		s.expect(s.spend(1, limits...), refuse(0, sec))
		time.Sleep(sec)
		s.expect(s.spend(2, limits...), pass(0))
		s.expect(s.spend(1, limits...), refuse(0, e.next))
	})
}

func TestQuotaFollowsRedisClock(t *testing.T) {
	forEachCaseOnServers(t, map[string]time.Duration{"ahead": 400*day + 6*hour, "behind": -400*day + 6*hour}, func(s store, skew time.Duration) {
		s.skew(skew)
		limits := parsed(s.T, "5/min, 2/day calendar")
		s.expect(s.spend(2, limits...), pass(0))
		s.expect(s.instance().spend(1, limits...), refuse(0, 18*hour))
		s.expect(s.spend(0, limits[0]), pass(3))
	})
}
