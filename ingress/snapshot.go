package ingress

import "net/http"

// CopyHeader returns every header of the report's request, in memory of its
// own, or nil if there is no request. Call it only during the report.
func (r Report) CopyHeader() http.Header {
	if r.Request == nil {
		return nil
	}
	copied := http.Header{}
	if h, ok := r.Request.Header.(header); ok {
		for name, value := range h.raw.All() {
			copied.Add(string(name), string(value))
		}
	}
	return copied
}
