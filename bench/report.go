package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// table returns a row's cells, headings first.
func (r result) table() [][]string {
	columns := slices.Clone(r.columns)
	// These are shown only where they have something to tell.
	for _, odd := range []struct {
		metric *metric
		usual  float64
	}{{admitted, 1}, {failed, 0}} {
		if !slices.Contains(columns, odd.metric) && slices.ContainsFunc(r.scores, func(s score) bool {
			v, measured := s.figures[odd.metric]
			return measured && v != odd.usual
		}) {
			columns = append(columns, odd.metric)
		}
	}

	headings := slices.Concat([]string{"contender"},
		mapSlice(columns, func(m *metric) string { return m.name }), mapSlice(r.targets, target.String))
	return append([][]string{headings}, mapSlice(r.scores, func(s score) []string {
		return slices.Concat([]string{s.name}, mapSlice(columns, s.cell),
			mapSlice(r.targets, func(t target) string { return r.cell(t, s) }))
	})...)
}

func (s score) cell(m *metric) string {
	if v, measured := s.figures[m]; measured {
		return m.format(v)
	}
	return ""
}

func (r result) cell(t target, s score) string {
	if v, ok := r.judge(t, s); ok {
		return v.String()
	}
	for _, other := range r.scores {
		if v, _ := r.judge(t, other); v.rival != nil && v.rival.name == s.name {
			return "(to this)"
		}
	}
	return ""
}

func (v verdict) String() string {
	var words []string
	if v.rival != nil {
		words = append(words, formatRatio(v.ratio))
	}
	if v.missed() {
		words = append(words, "MISSED")
	} else if v.required {
		words = append(words, "met")
	}
	return strings.Join(words, " ")
}

// describe names the limits of a workload.
func (w workload) describe() string {
	limits := mapSlice(w.plans[0], func(q quota) string { return slidingWindow.of(q).String() })
	if len(w.plans) > 1 {
		return "from " + limits[0]
	}
	return strings.Join(limits, ", ")
}

func printResult(w io.Writer, r result, took time.Duration) {
	fmt.Fprintf(w, "%s: %s (%s) [%v]\n", r.id, r.title, r.work.describe(), took.Round(time.Second))
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, cells := range r.table() {
		fmt.Fprintf(columns, "  %s\n", strings.Join(cells, "\t"))
	}
	_ = columns.Flush()
	fmt.Fprintln(w)
}

func printSummary(w io.Writer, results []result, took time.Duration) {
	var met, required int
	for _, r := range results {
		for _, t := range r.targets {
			var short []string
			for _, s := range r.scores {
				if v, ok := r.judge(t, s); ok && v.missed() {
					short = append(short, s.name)
					required++
				} else if ok && v.required {
					met++
					required++
				}
			}
			if len(short) > 0 {
				fmt.Fprintf(w, "Missed in %s, %s: %s\n", r.id, t, strings.Join(short, ", "))
			}
		}
	}
	fmt.Fprintf(w, "%d rows in %v; %d of %d targets met.\n", len(results), took.Round(time.Second), met, required)
}

func printList(w io.Writer, rows []row) {
	for _, r := range rows {
		names := mapSlice(r.contenders, func(c contender) string { return c.name })
		fmt.Fprintf(w, "%s: %s\n  %s\n", r.id, r.title, strings.Join(names, "; "))
	}
}
