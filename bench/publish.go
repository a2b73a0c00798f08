package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

const (
	pageName, chartName   = "performance.md", "performance.svg"
	startMark, finishMark = "<!-- results -->", "<!-- /results -->"
)

// publish replaces the results in a directory's page, and draws its chart.
func publish(dir, setup string, results []result) error {
	before, after, err := readPage(dir)
	if err != nil {
		return err
	}
	var page strings.Builder
	fmt.Fprintf(&page, "%s%s\n\n%s\n\n", before, startMark, setup)
	if lines := chartLines(results); len(lines) > 0 {
		if err := drawChart(filepath.Join(dir, chartName), lines); err != nil {
			return err
		}
		fmt.Fprintf(&page, "![Our ratio to the best peer in each row](%s)\n\n", chartName)
	}
	for _, r := range results {
		fmt.Fprintf(&page, "### %s\n\nRow `%s`; limit %s.\n\n", r.title, r.id, r.work.describe())
		table := r.table()
		rule := slices.Repeat([]string{"--:"}, len(table[0]))
		rule[0] = "---"
		for _, cells := range slices.Insert(table, 1, rule) {
			fmt.Fprintf(&page, "| %s |\n", strings.Join(cells, " | "))
		}
		page.WriteString("\n")
	}
	return os.WriteFile(filepath.Join(dir, pageName), []byte(page.String()+finishMark+after), 0o644)
}

// readPage returns the text around the results. A directory without the page gets a new one.
func readPage(dir string) (before, after string, err error) {
	path := filepath.Join(dir, pageName)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Stat(dir)
		return "", "\n", err
	} else if err != nil {
		return "", "", err
	}
	before, rest, _ := strings.Cut(string(text), startMark)
	_, after, found := strings.Cut(rest, finishMark)
	if !found {
		return "", "", fmt.Errorf("%s needs %s and then %s", path, startMark, finishMark)
	}
	return before, after, nil
}

func describeSetup(s settings) string {
	cpus, _ := os.ReadFile("/proc/cpuinfo")
	version, _ := exec.Command("redis-server", "--version").Output()
	cpu, server := "an unknown processor", "no Redis"
	if m := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(cpus); m != nil {
		cpu = string(m[1])
	}
	if m := regexp.MustCompile(`(\w+) server v=(\S+)`).FindSubmatch(version); m != nil {
		server = fmt.Sprintf("%s %s on loopback", m[1], m[2])
	}
	text := fmt.Sprintf("Measured on %d cores of %s (%s/%s), with %s and %s.\n"+
		"Figures are medians of %d interleaved samples of %v (a quarter of that in memory, whole seconds under wrk).\n"+
		"A ratio is how many times better ours is than the contender marked (to this).",
		runtime.GOMAXPROCS(0), cpu, runtime.GOOS, runtime.GOARCH, runtime.Version(), server, s.repeats, s.sample)
	if s.tiny {
		text += "\nEvery workload was shrunk by -tiny, so the figures mean nothing."
	}
	return text
}
