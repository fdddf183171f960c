package console

import (
	"fmt"
	"iter"
	"strconv"
)

// pageSize is the number of rows in a list.
const pageSize = 30

// cursor returns where a list goes on, or 0 for its start.
func cursor(r *request, name string) uint64 {
	number, _ := strconv.ParseUint(r.FormValue(name), 10, 64)
	return number
}

// take returns a page of items and the one after them, each through trim.
func take[T any](items iter.Seq2[T, error], trim func(*T)) (rows []T, err error) {
	for item, err := range items {
		if err != nil {
			return nil, err
		}
		trim(&item)
		if rows = append(rows, item); len(rows) > pageSize {
			break
		}
	}
	return rows, nil
}

// pager has the links to other pages of a list that starts with the newest.
type pager struct{ Older, Newest string }

// newestPage cuts rows to a page. The cursor "to" is the number of a page's first row.
func newestPage[T any](r *request, rows []T, number func(T) uint64) (_ []T, links pager) {
	if len(rows) > pageSize {
		rows, links.Older = rows[:pageSize], r.linkWith("to", number(rows[pageSize]))
	}
	if cursor(r, "to") != 0 {
		links.Newest = r.linkWith("to", "")
	}
	return rows, links
}

// linkWith returns the request's URL with the given pairs of key and value set.
func (r *request) linkWith(pairs ...any) string {
	query := r.URL.Query()
	for i := 0; i+1 < len(pairs); i += 2 {
		query.Set(fmt.Sprint(pairs[i]), fmt.Sprint(pairs[i+1]))
	}
	return r.URL.Path + "?" + query.Encode()
}
