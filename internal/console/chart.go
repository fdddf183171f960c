package console

import "time"

// A chart's own units, which the page stretches to fit.
const (
	barPitch    = 10
	chartHeight = 100
	// minBlock keeps one refusal visible among thousands of requests.
	minBlock = 2
)

// chart is stacked bars, laid out for SVG.
type chart struct {
	Bars   []bar
	Totals []total
	// Peak is the count at the top edge, and Step the time that a bar covers.
	Peak uint64
	Step string
}

type bar struct {
	X      int
	Start  time.Time
	Blocks []block
}

type block struct {
	total
	Y, Height int
}

type total struct {
	Series string
	Count  uint64
}

func newChart(buckets [bucketCount]tally, p period, now time.Time) chart {
	c := chart{Step: brief(p.width)}
	var totals tally
	for _, bucket := range buckets {
		c.Peak = max(c.Peak, bucket.sum())
	}
	c.Peak = roundUp(c.Peak)
	for i, bucket := range buckets {
		b := bar{X: i * barPitch, Start: time.Unix(0, (p.bucket(now)-int64(bucketCount-1-i))*int64(p.width))}
		top := chartHeight
		for class, count := range bucket {
			if totals[class] += count; count > 0 {
				height := max(int(count*chartHeight/c.Peak), minBlock)
				top -= height
				b.Blocks = append(b.Blocks, block{total{seriesNames[class], count}, top, height})
			}
		}
		if b.Blocks != nil {
			c.Bars = append(c.Bars, b)
		}
	}
	for class, count := range totals {
		c.Totals = append(c.Totals, total{seriesNames[class], count})
	}
	return c
}

// roundUp returns a round number that is at least n.
func roundUp(n uint64) uint64 {
	for scale := uint64(1); ; scale *= 10 {
		for _, step := range []uint64{4, 6, 10, 15, 20, 30} {
			if step*scale >= n {
				return step * scale
			}
		}
	}
}
