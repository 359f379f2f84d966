// Package view turns the recorder's messages into the JSON that people and their tools see. Its
// functions are pure, and its field names are kept for ever.
package view

import (
	"fmt"
	"strings"
)

// Word turns an enum's value into what users see: LOCK_STATE_HELD, less its prefix, is "held", and the zero is "".
func Word(value fmt.Stringer, prefix string) string {
	return strings.ToLower(strings.TrimSuffix(strings.TrimPrefix(value.String(), prefix), "UNSPECIFIED"))
}

// Each returns the view of each row. It is never nil, so an empty list is [] in JSON.
func Each[Row, View any](rows []Row, convert func(Row) View) []View {
	views := make([]View, len(rows))
	for i, row := range rows {
		views[i] = convert(row)
	}
	return views
}
