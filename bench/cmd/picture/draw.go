package main

import (
	"fmt"
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/ratelimit/ratelimit/bench/internal/figure"
)

const (
	lastSecond = 31
	radius     = 3.2
)

// marks are the requests of one panel, by their fate.
type marks struct{ admitted, refused, held, released *plotter.Scatter }

func newMarks() marks {
	return marks{
		admitted: figure.Marks(draw.CircleGlyph{}, figure.Blue, radius),
		refused:  figure.Marks(cross{}, figure.Red, radius),
		held:     figure.Marks(ring{}, figure.Amber, radius),
		released: figure.Marks(draw.CircleGlyph{}, figure.Amber, radius),
	}
}

func drawPanels(path string, panels []panel) error {
	m := newMarks()
	legend := []figure.Key{
		{Name: "admitted at once", Mark: m.admitted},
		{Name: "refused", Mark: m.refused},
		{Name: "delayed: arrives", Mark: m.held},
		{Name: "delayed: released", Mark: m.released},
	}
	const caption = "Each mark is one request from one client. Requests that arrive together are stacked, the first at the bottom."
	return figure.Save(path, 680, vg.Length(70+112*len(panels)), legend, caption, func(c draw.Canvas) {
		tiles := draw.Tiles{Rows: len(panels), Cols: 1, PadY: 10}
		for i, p := range panels {
			p.plot().Draw(tiles.At(c, 0, i))
		}
	})
}

// plot stacks the requests that arrive together, the first at the bottom.
func (p panel) plot() *plot.Plot {
	out, m := figure.New(), newMarks()
	for _, r := range p.requests {
		at := plotter.XY{X: r.arrival.Seconds(), Y: float64(r.place)}
		switch {
		case !r.Allowed:
			m.refused.XYs = append(m.refused.XYs, at)
		case r.Delay == 0:
			m.admitted.XYs = append(m.admitted.XYs, at)
		default:
			release := plotter.XY{X: (r.arrival + r.Delay).Seconds(), Y: -0.7}
			m.held.XYs, m.released.XYs = append(m.held.XYs, at), append(m.released.XYs, release)
			out.Add(figure.Line(figure.Amber, 0.5, at, release))
		}
	}
	out.Add(m.admitted, m.refused, m.held, m.released)

	out.Title.Text = fmt.Sprintf("%s: admits %d of %d", p.title, len(p.requests)-len(m.refused.XYs), len(p.requests))
	out.Title.TextStyle.Font.Size = 11
	var ticks plot.ConstantTicks
	for s := 0; s <= lastSecond; s += 5 {
		ticks = append(ticks, plot.Tick{Value: float64(s), Label: fmt.Sprintf("%d s", s)})
	}
	out.X.Min, out.X.Max, out.X.Tick.Marker = -0.5, lastSecond, ticks
	out.X.Color, out.X.Tick.Color, out.X.Tick.Length = figure.Grey, figure.Grey, 3
	out.Y.Min, out.Y.Max = min(out.Y.Min, 1)-0.5, 7.5
	out.HideY()
	return out
}

// These glyphs are bolder than the library's own.
type (
	cross struct{}
	ring  struct{}
)

func (ring) DrawGlyph(c *draw.Canvas, style draw.GlyphStyle, at vg.Point) {
	draw.CircleGlyph{}.DrawGlyph(c, style, at)
	c.DrawGlyph(draw.GlyphStyle{Shape: draw.CircleGlyph{}, Color: color.White, Radius: 0.6 * style.Radius}, at)
}

func (cross) DrawGlyph(c *draw.Canvas, style draw.GlyphStyle, at vg.Point) {
	line, r := draw.LineStyle{Color: style.Color, Width: 1.4}, 0.85*style.Radius
	c.StrokeLine2(line, at.X-r, at.Y-r, at.X+r, at.Y+r)
	c.StrokeLine2(line, at.X-r, at.Y+r, at.X+r, at.Y-r)
}
