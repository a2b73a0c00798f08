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
