package senders_test

import (
	"fmt"
	"strings"
	"testing"
)

func BenchmarkCheck(b *testing.B) {
	const line = `{"id":"li_1PqRsTuVwXyZ0123","amount":2500,"paid":true,"description":"One month of the standard plan"},`
	for _, name := range []string{"6mm", "confirmo", "stripe", "github"} {
		for _, size := range []int{1 << 10, 64 << 10} {
			b.Run(fmt.Sprintf("%s/%dKiB", name, size>>10), func(b *testing.B) {
				r := newRig(b, name)
				sample := string(r.Sample())
				request := r.sign(`{"lines":[` + strings.Repeat(line, (size-len(sample))/len(line)) + `{}],` + sample[1:])
				accepted(b, r.check(request))
				b.SetBytes(int64(len(request.Body)))
				b.ReportAllocs()
				for b.Loop() {
					r.check(request)
				}
			})
		}
	}
}
