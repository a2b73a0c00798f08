package core

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"
)

// units lists the words for each length of time, longest length first. The first
// word is the one that is written.
var units = []struct {
	length time.Duration
	words  []string
}{
	{7 * day, []string{"w", "wk", "week", "weeks"}},
	{day, []string{"d", "day", "days"}},
	{time.Hour, []string{"h", "hr", "hrs", "hour", "hours"}},
	{time.Minute, []string{"min", "m", "mins", "minute", "minutes"}},
	{time.Second, []string{"s", "sec", "secs", "second", "seconds"}},
	{time.Millisecond, []string{"ms", "msec", "millisecond", "milliseconds"}},
	{time.Microsecond, []string{"us", "µs"}},
	{time.Nanosecond, []string{"ns"}},
}

func formatDuration(d time.Duration) string {
	for _, u := range units[1:] {
		if d%u.length == 0 {
			return fmt.Sprintf("%d%s", d/u.length, u.words[0])
		}
	}
	return d.String()
}

// formatPeriod writes "min" for "1min".
func formatPeriod(d time.Duration) string {
	for _, u := range units[1:] {
		if d == u.length {
			return u.words[0]
		}
	}
	return formatDuration(d)
}

func unitLength(word string) (time.Duration, error) {
	word = strings.ToLower(word)
	for _, u := range units {
		for _, w := range u.words {
			if w == word {
				return u.length, nil
			}
		}
	}
	switch strings.TrimSuffix(word, "s") {
	case "month", "mo":
		return 0, errors.New(`months differ in length: write "30d", or "month calendar UTC"`)
	case "year", "y", "yr":
		return 0, errors.New(`years differ in length: write "365d"`)
	}
	return 0, fmt.Errorf("unknown unit of time %q: use ms, s, min, h, d or w", word)
}

var durationTerm = regexp.MustCompile(`^(\d+(?:\.\d+)?)?\s*(\pL+)\s*`)

// parseDuration reads "minute", "10 Minutes", "1.5s" or "1h30m".
func parseDuration(text string) (time.Duration, error) {
	sum := new(big.Rat)
	for rest := text; rest != "" || text == ""; {
		term := durationTerm.FindStringSubmatch(rest)
		if term == nil || term[1] == "" && len(term[0]) != len(text) {
			return 0, fmt.Errorf(`%q is not a length of time, such as "min" or "30s"`, text)
		}
		length, err := unitLength(term[2])
		if err != nil {
			return 0, err
		}
		count := big.NewRat(1, 1)
		if term[1] != "" {
			count.SetString(term[1])
		}
		sum.Add(sum, count.Mul(count, big.NewRat(int64(length), 1)))
		rest = rest[len(term[0]):]
	}
	if !sum.IsInt() || !sum.Num().IsInt64() {
		return 0, fmt.Errorf("%q is not a whole number of nanoseconds, or is far above 366 days", text)
	}
	return time.Duration(sum.Num().Int64()), nil
}
