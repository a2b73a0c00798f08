// Package calendar finds the hour, day, week or month that holds an instant in
// a time zone.
package calendar

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A Unit is a length of time on a wall calendar.
type Unit string

// The units. A week starts on Monday.
const (
	Hour  Unit = "hour"
	Day   Unit = "day"
	Week  Unit = "week"
	Month Unit = "month"
)

var lengths = map[Unit]time.Duration{
	Hour: time.Hour, Day: 24 * time.Hour, Week: 7 * 24 * time.Hour, Month: 31 * 24 * time.Hour,
}

// A Calendar divides time into units in one zone. There is one Calendar for
// each pair, so pointers to them can be compared.
type Calendar struct {
	Unit   Unit
	Zone   string
	ID     uint64        // unique in this process
	Length time.Duration // of a unit, give or take a change of clocks or a short month
	Err    error         // why the Calendar cannot be used

	location *time.Location
	recent   atomic.Pointer[[2]int64]
}

type name struct {
	unit Unit
	zone string
}

var (
	known  sync.Map // name to *Calendar
	lastID atomic.Uint64
)

// For returns the Calendar of a unit in an IANA zone, whose name may be in any case
// if each of its words has one capital.
func For(unit Unit, zone string) *Calendar {
	if zone = strings.TrimSpace(zone); strings.EqualFold(zone, "UTC") {
		zone = "UTC"
	}
	if c, ok := known.Load(name{unit, zone}); ok {
		return c.(*Calendar)
	}
	c := &Calendar{Unit: unit, Zone: zone, Length: lengths[unit]}
	switch {
	case c.Length == 0:
		c.Err = fmt.Errorf("unknown calendar unit %q: use hour, day, week or month", unit)
	case zone == "" || zone == "Local":
		c.Err = errors.New(`name the time zone, such as "UTC" or "Europe/Paris", so that all instances agree`)
	default:
		c.location, c.Err = time.LoadLocation(zone)
		if usual := zoneWord.ReplaceAllStringFunc(zone, capitalize); c.Err != nil && usual != zone {
			if respelled := For(unit, usual); respelled.Err == nil {
				return respelled
			}
		}
	}
	if c.Err != nil {
		return c
	}
	c.ID = lastID.Add(1)
	first, _ := known.LoadOrStore(name{unit, zone}, c)
	return first.(*Calendar)
}

var zoneWord = regexp.MustCompile(`[A-Za-z]+`)

func capitalize(word string) string { return strings.ToUpper(word[:1]) + strings.ToLower(word[1:]) }

// Window returns the bounds of the unit that holds now, with start <= now < end.
// All three are Unix microseconds.
func (c *Calendar) Window(now int64) (start, end int64) {
	if w := c.recent.Load(); w != nil && w[0] <= now && now < w[1] {
		return w[0], w[1]
	}
	// time.Date guesses at a midnight that a change of clocks skips or repeats,
	// so walk to each edge instead. Every zone's offset is whole quarter hours.
	const stride = 15 * time.Minute
	from := time.UnixMicro(now).Truncate(stride)
	to, unit := from, c.index(from)
	for c.index(from.Add(-stride)) == unit {
		from = from.Add(-stride)
	}
	for c.index(to) <= unit {
		to = to.Add(stride)
	}
	start, end = from.UnixMicro(), to.UnixMicro()
	c.recent.Store(&[2]int64{start, end})
	return start, end
}

// index numbers the units in order.
func (c *Calendar) index(t time.Time) int64 {
	t = t.In(c.location)
	_, offset := t.Zone()
	day := (t.Unix() + int64(offset)) / (24 * 60 * 60)
	switch c.Unit {
	case Hour: // by its first instant, since a repeated hour counts twice
		return t.Unix() - int64(t.Minute()*60+t.Second())
	case Day:
		return day
	case Week: // day 0 was a Thursday
		return (day + 3) / 7
	default:
		return int64(t.Year())*12 + int64(t.Month())
	}
}
