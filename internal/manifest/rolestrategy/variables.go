package rolestrategy

import (
	"errors"
	"fmt"
	"strings"

	"github.com/varroa-fleet/recorder/internal/manifest"
)

// deepestVariable bounds the nesting of ${A:-${B}}.
const deepestVariable = 16

// expand does to a text of a role what JCasC would, given the values of Options.Variables. It refuses a
// variable with no value and no default, which only Jenkins knows.
func (im *importer) expand(text string) (string, error) {
	if im.templated && strings.Contains(text, "{{") {
		return "", errors.New(manifest.TemplateAdvice)
	}
	return im.substitute(text, 0)
}

func (im *importer) substitute(text string, depth int) (string, error) {
	if depth > deepestVariable {
		return "", fmt.Errorf("its variables are nested more than %d deep", deepestVariable)
	}
	// An opening that is never closed is plain text to JCasC.
	end := strings.LastIndexByte(text, '}') + 1
	text, tail := text[:end], text[end:]
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, "${")
		if !found {
			return out.String() + text + tail, nil
		}
		if plain, escaped := strings.CutSuffix(before, "^"); escaped {
			out.WriteString(plain + "${")
			text = rest
			continue
		}
		inside, after, closed := cutVariable(rest)
		if !closed {
			return "", fmt.Errorf("%.64q has a variable that is not closed", text)
		}
		value, err := im.variable(inside, depth)
		if err != nil {
			return "", err
		}
		out.WriteString(before + value)
		text = after
	}
}

// cutVariable splits what follows a ${ at the brace that closes it.
func cutVariable(text string) (inside, after string, closed bool) {
	open := 1
	for i := range len(text) {
		if strings.HasPrefix(text[i:], "${") {
			open++
		} else if text[i] == '}' {
			open--
		}
		if open == 0 {
			return text[:i], text[i+1:], true
		}
	}
	return "", "", false
}

// variable returns the value of NAME, or of NAME:-DEFAULT.
func (im *importer) variable(expression string, depth int) (string, error) {
	name, fallback, hasDefault := strings.Cut(expression, ":-")
	if value, given := im.Variables[name]; given {
		im.used[name] = true
		return value, nil
	}
	if !hasDefault || strings.Contains(name, "${") {
		return "", fmt.Errorf("it has a variable with no value; give one with --var %.64q", name+"=VALUE")
	}
	value, err := im.substitute(fallback, depth+1)
	im.warnf("the variable %.64q is taken to have its default, %.64q; if Jenkins sets it, give it with --var", name, value)
	return value, err
}
