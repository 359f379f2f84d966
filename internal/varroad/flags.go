package varroad

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// choice is a flag that takes one of a few words.
type choice[T ~string] struct {
	value   *T
	choices []string
}

func newChoice[T ~string](value *T, choices ...T) *choice[T] {
	c := &choice[T]{value: value}
	for _, word := range choices {
		c.choices = append(c.choices, string(word))
	}
	return c
}

func (c *choice[T]) String() string { return string(*c.value) }
func (c *choice[T]) Type() string   { return strings.Join(c.choices, "|") }

func (c *choice[T]) Set(word string) error {
	if word = strings.ToLower(word); !slices.Contains(c.choices, word) {
		return fmt.Errorf("the choices are %s", strings.Join(c.choices, ", "))
	}
	*c.value = T(word)
	return nil
}

// byteSize is a flag that takes bytes, or a number with a binary unit such as 64MiB or 1Gi.
type byteSize uint64

func (b *byteSize) Type() string { return "size" }

func (b *byteSize) String() string {
	if *b > 0 && *b%(1<<20) == 0 {
		return fmt.Sprintf("%dMiB", *b>>20)
	}
	return strconv.FormatUint(uint64(*b), 10)
}

func (b *byteSize) Set(text string) error {
	digits, shift := strings.TrimSuffix(text, "B"), 0
	for i, unit := range []string{"Ki", "Mi", "Gi", "Ti"} {
		if number, found := strings.CutSuffix(digits, unit); found {
			digits, shift = number, 10*(i+1)
			break
		}
	}
	n, err := strconv.ParseUint(strings.TrimSpace(digits), 10, 62-shift)
	if err != nil {
		return errors.New("give a whole number of bytes, or of KiB, MiB, GiB or TiB")
	}
	*b = byteSize(n << shift)
	return nil
}
