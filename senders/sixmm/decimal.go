package sixmm

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Decimal is a number as 6MM wrote it, such as "10.00". It is empty if 6MM does
// not know the amount, which is not the same as zero.
type Decimal string

var decimal = regexp.MustCompile(`^(-?[0-9]+)(?:\.([0-9]+))?$`)

// Units returns d as a whole number of units with the given decimal places:
// "10.5" has 1050 units of 2 places. Compare amounts by it, since 6MM writes
// both "10" and "10.00". It never rounds: too many places are an error.
func (d Decimal) Units(places int) (int64, error) {
	parts := decimal.FindStringSubmatch(string(d))
	if parts == nil {
		return 0, fmt.Errorf("amount %.40q is not a decimal number", d)
	}
	whole, fraction := parts[1], strings.TrimRight(parts[2], "0")
	if len(fraction) > places {
		return 0, fmt.Errorf("amount %.40q has more than %d decimal places", d, places)
	}
	units, err := strconv.ParseInt(whole+fraction+strings.Repeat("0", places-len(fraction)), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("amount %.40q is too large", d)
	}
	return units, nil
}
