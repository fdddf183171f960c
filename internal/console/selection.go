package console

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/bridge/bridge/internal/ops"
	"github.com/bridge/bridge/stream"
)

// form reads a request's fields, and keeps the first mistake in them.
type form struct {
	request *http.Request
	err     error
}

func (f *form) text(name string) string { return strings.TrimSpace(f.request.FormValue(name)) }

func (f *form) list(name string) (items []string) {
	for item := range strings.SplitSeq(f.text(name), ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func (f *form) moment(name string) time.Time {
	var moment ops.Moment
	if text := f.text(name); text != "" {
		f.err = cmp.Or(f.err, moment.UnmarshalText([]byte(text)))
	}
	return moment.Time
}

func (f *form) offset(name string) uint64 {
	offset, err := strconv.ParseUint(strings.TrimPrefix(cmp.Or(f.text(name), "0"), "#"), 10, 64)
	if err != nil {
		f.err = cmp.Or(f.err, fmt.Errorf("%q is not an offset; write a whole number", f.text(name)))
	}
	return offset
}

// selection reads the fields that choose events. They are named as the flags of
// `bridge events` are.
func selection(r *http.Request) (stream.Filter, error) {
	f := form{request: r}
	filter := stream.Filter{
		Sources: f.list("source"), Types: f.list("type"), ID: f.text("id"), ResourceID: f.text("resource"),
		Since: f.moment("since"), Until: f.moment("until"), From: f.offset("from"), To: f.offset("to"),
	}
	if f.err != nil {
		return filter, mistake{f.err}
	}
	return filter, nil
}

// selectionFields is the reverse of [selection], with ages fixed as times.
func selectionFields(filter stream.Filter) url.Values {
	fields := url.Values{}
	set := func(name, value string, given bool) {
		if given {
			fields.Set(name, value)
		}
	}
	set("source", strings.Join(filter.Sources, ","), filter.Sources != nil)
	set("type", strings.Join(filter.Types, ","), filter.Types != nil)
	set("id", filter.ID, filter.ID != "")
	set("resource", filter.ResourceID, filter.ResourceID != "")
	set("since", instant(filter.Since), !filter.Since.IsZero())
	set("until", instant(filter.Until), !filter.Until.IsZero())
	set("from", fmt.Sprint(filter.From), filter.From != 0)
	set("to", fmt.Sprint(filter.To), filter.To != 0)
	return fields
}
