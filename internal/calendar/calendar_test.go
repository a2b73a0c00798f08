package calendar

import (
	"fmt"
	"testing"
	"time"
	_ "time/tzdata"
)

// label names the unit that a wall clock shows.
func label(unit Unit, t time.Time) string {
	if unit == Week {
		return fmt.Sprint(t.ISOWeek())
	}
	return t.Format(map[Unit]string{Hour: "2006-01-02 15 -0700", Day: "2006-01-02", Month: "2006-01"}[unit])
}

func TestWindowsTileAYearAndMatchTheWallClock(t *testing.T) {
	for _, zone := range []string{
		"UTC", "Europe/Paris", "America/Havana", "America/Santiago", "America/Nuuk", "Asia/Kathmandu",
		"Australia/Lord_Howe", "Antarctica/Troll", "Africa/Casablanca", "Pacific/Apia",
	} {
		for unit := range lengths {
			c, year := For(unit, zone), 2030
			if zone == "Pacific/Apia" {
				year = 2011 // It had no 30 December.
			}
			wall := func(micros int64) string { return label(unit, time.UnixMicro(micros).In(c.location)) }
			at, _ := c.Window(time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro())
			for stop := at + 370*86400e6; at < stop; {
				start, end := c.Window(at)
				c.recent.Store(nil)
				again, _ := c.Window(end - 1)
				if start != at || again != at || wall(start) != wall(end-1) || wall(end) == wall(start) {
					t.Fatalf("%s in %s: at %s the window is %d to %d", unit, zone, wall(at), start, end)
				}
				at = end
			}
		}
	}
}

func TestWindowFollowsAClockThatStepsBack(t *testing.T) {
	c := For(Day, "UTC")
	start, _ := c.Window(time.Date(2030, 6, 1, 12, 0, 0, 0, time.UTC).UnixMicro())
	if _, end := c.Window(start - 1); end != start {
		t.Errorf("the day before ends at %d, want %d", end, start)
	}
}

// At 00:01 on 7 November 2010, Newfoundland went back to 23:01 on the 6th.
func TestDayGoesOnWhileTheClockShowsYesterday(t *testing.T) {
	midnight := time.Date(2010, 11, 7, 2, 30, 0, 0, time.UTC)
	start, end := For(Day, "America/St_Johns").Window(midnight.UnixMicro())
	if start != midnight.UnixMicro() || end != midnight.Add(25*time.Hour).UnixMicro() {
		t.Errorf("the window is %v to %v", time.UnixMicro(start).UTC(), time.UnixMicro(end).UTC())
	}
}

func TestEachUnitAndZoneHasOneCalendar(t *testing.T) {
	seen := map[uint64]bool{}
	for unit, length := range map[Unit]time.Duration{Hour: 1, Day: 24, Week: 168, Month: 744} {
		for zone, spelling := range map[string]string{"UTC": " utc ", "America/New_York": "america/NEW_YORK"} {
			c := For(unit, zone)
			if c.Err != nil || c != For(unit, spelling) || seen[c.ID] || c.Length != length*time.Hour {
				t.Errorf("%s in %q is %+v, and in %q is %+v", unit, zone, c, spelling, For(unit, spelling))
			}
			seen[c.ID] = true
		}
	}
}

func TestUnknownOrUnnamedIsAnError(t *testing.T) {
	for _, bad := range []name{{"year", "UTC"}, {Day, ""}, {Day, "Local"}, {Day, "local"}, {Day, "Europe/Atlantis"}} {
		if For(bad.unit, bad.zone).Err == nil {
			t.Errorf("%q in %q is accepted", bad.unit, bad.zone)
		}
	}
}
