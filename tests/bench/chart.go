package main

import (
	"fmt"
	"os"

	"github.com/dustin/go-humanize"
)

type bar struct {
	label string
	rate  float64
}

// writeChart draws bars as SVG, the first in colour. Its greys read on a light
// page and on a dark one.
func writeChart(file, title string, bars []bar) error {
	const left, width, step = 200, 420, 34
	longest := 0.0
	for _, b := range bars {
		longest = max(longest, b.rate)
	}
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="700" height="%d" font-family="sans-serif" font-size="15" fill="#7d8590">
<text y="18" font-weight="bold">%s</text>
`, step*(len(bars)+1), title)
	colour := "#5b63e6"
	for i, b := range bars {
		y, length := step*(i+1), int(width*b.rate/longest)
		svg = fmt.Appendf(svg, `<text y="%d">%s</text><rect x="%d" y="%d" width="%d" height="24" rx="3" fill="%s"/><text x="%d" y="%[1]d">%[8]s</text>`+"\n",
			y+17, b.label, left, y, length, colour, left+length+8, humanize.Comma(int64(b.rate+50)/100*100))
		colour = "#aab1c0"
	}
	return os.WriteFile(file, append(svg, "</svg>\n"...), 0o644)
}
