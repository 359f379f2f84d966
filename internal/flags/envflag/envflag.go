// Package envflag gives every command-line flag an environment variable.
package envflag

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

// Variable returns the name of a flag's variable: --data-dir has VARROA_DATA_DIR.
func Variable(flag string) string {
	return "VARROA_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// Apply sets each flag that the command line left alone from its variable, unless that is empty.
func Apply(flags *pflag.FlagSet, getenv func(string) string) error {
	var problems []error
	flags.VisitAll(func(f *pflag.Flag) {
		value := strings.TrimSpace(getenv(Variable(f.Name)))
		if f.Changed || value == "" || f.Name == "help" || f.Name == "version" {
			return
		}
		if err := flags.Set(f.Name, value); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", Variable(f.Name), err))
		}
	})
	return errors.Join(problems...)
}
