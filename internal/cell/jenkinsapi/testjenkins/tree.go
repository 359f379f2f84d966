package testjenkins

import (
	"fmt"
	"strings"
)

// object is a JSON object.
type object map[string]any

// lazy is a field that is worked out only if it is asked for.
type lazy func() any

// prune keeps an object's class, and what a tree such as "a,b[c,d]{0,10}" names.
func (o object) prune(tree string) object {
	kept := object{}
	for _, term := range append(terms(tree), "_class") {
		from, to := 0, 1<<30
		if open := strings.LastIndexByte(term, '{'); strings.HasSuffix(term, "}") {
			_, _ = fmt.Sscanf(term[open:], "{%d,%d}", &from, &to)
			term = term[:open]
		}
		name, inner, _ := strings.Cut(strings.TrimSuffix(term, "]"), "[")
		field, exists := o[name]
		if compute, ok := field.(lazy); ok {
			field = compute()
		}
		switch value := field.(type) {
		case object:
			kept[name] = value.prune(inner)
		case []object:
			list := []object{}
			for _, element := range value[min(from, len(value)):min(to, len(value))] {
				list = append(list, element.prune(inner))
			}
			kept[name] = list
		default:
			if exists {
				kept[name] = value
			}
		}
	}
	return kept
}

// terms splits at the commas that are in no brackets.
func terms(tree string) (all []string) {
	depth, start := 0, 0
	for i, c := range tree + "," {
		switch {
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		case c == ',' && depth == 0:
			all, start = append(all, tree[start:i]), i+1
		}
	}
	return all
}
