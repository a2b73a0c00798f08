package main

import (
	"fmt"
	"image/color"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/ratelimit/ratelimit/bench/internal/figure"
)

// A chartLine is one comparison with a peer.
type chartLine struct {
	label    string
	required float64
	ratios   map[string]float64 // by the name of a main algorithm
	missed   bool
}

func chartLines(results []result) (lines []chartLine) {
	for _, r := range results {
		for _, t := range r.targets {
			line := chartLine{label: r.id + ": " + t.metric.name, required: t.ratio, ratios: map[string]float64{}}
			for _, s := range r.scores {
				isMain := slices.ContainsFunc(mainAlgorithms, func(a algorithm) bool { return a.name == s.name })
				if v, _ := r.judge(t, s); isMain && v.rival != nil && v.rival.role == peer {
					line.ratios[s.name] = v.ratio
					line.missed = line.missed || v.missed()
				}
			}
			if len(line.ratios) > 0 {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

func drawChart(path string, lines []chartLine) error {
	const lineHeight = 17
	series := []*plotter.Scatter{
		figure.Marks(draw.CircleGlyph{}, figure.Blue, 3),
		figure.Marks(draw.PyramidGlyph{}, figure.Amber, 3.6),
		figure.Marks(draw.BoxGlyph{}, figure.Green, 3),
	}
	met, missed := figure.Marks(bar{}, color.Black, 7), figure.Marks(bar{}, figure.Red, 7)
	var labels plot.ConstantTicks
	for i, line := range lines {
		y := -float64(i)
		labels = append(labels, plot.Tick{Value: y, Label: line.label})
		for j, a := range mainAlgorithms {
			if ratio, ok := line.ratios[a.name]; ok {
				// Apart a little, so that equal ratios do not hide each other.
				series[j].XYs = append(series[j].XYs, plotter.XY{X: ratio, Y: y + 0.16*float64(1-j)})
			}
		}
		if at := (plotter.XY{X: line.required, Y: y}); line.missed {
			missed.XYs = append(missed.XYs, at)
		} else if line.required > 0 {
			met.XYs = append(met.XYs, at)
		}
	}

	p := figure.New()
	p.Add(figure.Line(figure.Grey, 1, plotter.XY{X: 1, Y: 0.7}, plotter.XY{X: 1, Y: 0.3 - float64(len(lines))}), met, missed)
	var legend []figure.Key
	for j, a := range mainAlgorithms {
		p.Add(series[j])
		legend = append(legend, figure.Key{Name: a.name, Mark: series[j]})
	}
	legend = append(legend, figure.Key{Name: "required, and met", Mark: met}, figure.Key{Name: "required, and missed", Mark: missed})

	p.X.Scale, p.X.Min, p.X.Max = plot.LogScale{}, min(p.X.Min/1.2, 0.5), max(p.X.Max*1.2, 2)
	p.X.Tick.Marker = plot.TickerFunc(ratioTicks)
	p.Y.Tick.Marker, p.Y.Tick.Length, p.Y.Width = labels, 0, 0
	const caption = "How many times better ours is than the best peer (in redis/size, than redis_rate). Left of 1x, the peer wins."
	return figure.Save(path, 680, vg.Length(100+lineHeight*len(lines)), legend, caption, p.Draw)
}

func ratioTicks(least, most float64) (ticks []plot.Tick) {
	for decade := 0.001; decade <= most; decade *= 10 {
		for _, step := range []float64{1, 2, 5} {
			if v := step * decade; least <= v && v <= most {
				ticks = append(ticks, plot.Tick{Value: v, Label: fmt.Sprintf("%.4gx", v)})
			}
		}
	}
	return ticks
}

// bar is the glyph of a required ratio.
type bar struct{}

func (bar) DrawGlyph(c *draw.Canvas, style draw.GlyphStyle, at vg.Point) {
	c.StrokeLine2(draw.LineStyle{Color: style.Color, Width: 2}, at.X, at.Y-style.Radius, at.X, at.Y+style.Radius)
}
