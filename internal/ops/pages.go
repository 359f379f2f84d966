package ops

import (
	"cmp"
	"context"
	"iter"

	"github.com/varroa-fleet/recorder/internal/limits"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Page selects one page of a list.
type Page struct {
	Limit  uint32 `json:"limit,omitempty" jsonschema:"the most rows to return, up to 1000, which is the default"`
	Cursor string `json:"cursor,omitempty" jsonschema:"the nextCursor of the page before"`
}

func (p *Page) page() *Page { return p }

// More says where a list goes on.
type More struct {
	NextCursor string `json:"nextCursor" jsonschema:"empty after the last page; a page may be short and still have one"`
}

// fetchFunc makes one call for a list.
type fetchFunc[Row any] func(*pb.Page) (rows []Row, nextCursor string, err error)

// fill returns a page of views. The recorder bounds the work of a call, so a narrow filter gives short and empty
// pages, and fill joins them.
func fill[Row, View any](page Page, convert func(Row) View, fetch fetchFunc[Row]) ([]View, More, error) {
	const maxCalls = 16
	if page.Limit > limits.Page {
		return nil, More{}, invalid("a page of %d rows is past the limit of %d; follow nextCursor instead",
			page.Limit, limits.Page)
	}
	limit, views := cmp.Or(page.Limit, limits.Page), []View{}
	for range maxCalls {
		rows, next, err := fetch(&pb.Page{Limit: limit - uint32(len(views)), Cursor: page.Cursor})
		if err != nil {
			return nil, More{}, err
		}
		for _, row := range rows {
			views = append(views, convert(row))
		}
		page.Cursor = next
		if next == "" || len(views) >= int(limit) {
			break
		}
	}
	return views, More{page.Cursor}, nil
}

// paged is a pointer to a query that embeds [Page].
type paged[Query any] interface {
	*Query
	page() *Page
}

// All yields the rows of every page of a list, such as [Ops.ListRuns]. It stops after most rows, unless most is 0. An
// error is the last thing that it yields.
func All[View, Query any, Paged paged[Query], List interface{ rows() ([]View, More) }](
	ctx context.Context, list func(context.Context, Query) (List, error), query Query, most uint64,
) iter.Seq2[View, error] {
	return func(yield func(View, error) bool) {
		page, seen := Paged(&query).page(), uint64(0)
		*page = Page{Limit: uint32(min(most, limits.Page))}
		for {
			found, err := list(ctx, query)
			if err != nil {
				yield(*new(View), err)
				return
			}
			rows, more := found.rows()
			for _, row := range rows {
				seen++
				if !yield(row, nil) || seen == most {
					return
				}
			}
			if more.NextCursor == "" {
				return
			}
			page.Cursor = more.NextCursor
		}
	}
}
