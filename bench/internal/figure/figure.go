// Package figure gives the pictures in the docs one look.
package figure

import (
	"bytes"
	"image/color"
	"os"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// The colours stay apart for readers who are colour-blind.
var (
	Blue  = color.RGBA{0x00, 0x72, 0xb2, 0xff}
	Green = color.RGBA{0x00, 0x9e, 0x73, 0xff}
	Amber = color.RGBA{0xe6, 0x9f, 0x00, 0xff}
	Red   = color.RGBA{0xd5, 0x3e, 0x00, 0xff}
	Grey  = color.Gray{0x80}
	Faint = color.Gray{0xe4}
)

// New returns an empty plot with a grid.
func New() *plot.Plot {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	p := plot.New()
	p.Legend.TextStyle.Font.Size = 10
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = Faint, Faint
	p.Add(grid)
	return p
}

// Marks returns one shape at each of the points.
func Marks(shape draw.GlyphDrawer, c color.Color, radius vg.Length, at ...plotter.XY) *plotter.Scatter {
	return &plotter.Scatter{XYs: at, GlyphStyle: draw.GlyphStyle{Shape: shape, Color: c, Radius: radius}}
}

// Line returns a line through the points.
func Line(c color.Color, width vg.Length, through ...plotter.XY) *plotter.Line {
	return &plotter.Line{XYs: through, LineStyle: draw.LineStyle{Color: c, Width: width}}
}

// A Key is one entry of a legend.
type Key struct {
	Name string
	Mark plot.Thumbnailer
}

// Save writes an SVG file on a white ground: the legend in one line, whatever paint
// draws, and the caption.
func Save(path string, width, height vg.Length, legend []Key, caption string, paint func(draw.Canvas)) error {
	const margin, lineHeight = 12, 24
	svg := vgsvg.New(width, height)
	page := draw.New(svg)
	page.SetColor(color.White)
	page.Fill(page.Path())
	page = draw.Crop(page, margin, -margin, margin, -margin)
	paint(draw.Crop(page, 0, 0, lineHeight, -lineHeight))
	page.FillText(New().Legend.TextStyle, page.Min, caption)
	for _, key := range legend {
		entry := New().Legend
		entry.Top, entry.Left = true, true
		entry.Add(key.Name, key.Mark)
		entry.Draw(page)
		page.Min.X += entry.Rectangle(page).Size().X + 1.5*margin
	}

	var text bytes.Buffer
	if _, err := svg.WriteTo(&text); err != nil {
		return err
	}
	// Readers who lack the font get one with the same widths.
	portable := bytes.ReplaceAll(text.Bytes(), []byte("Liberation Sans"), []byte("Liberation Sans,Arial,Helvetica,sans-serif"))
	return os.WriteFile(path, portable, 0o644)
}
