package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varroa-fleet/recorder/internal/flags/envflag"
	"github.com/varroa-fleet/recorder/internal/limits"
)

// Annotations of flags.
const (
	scopedFlag     = "varroa-scoped"
	requiredFlag   = "varroa-required"
	notEmptyFlag   = "varroa-not-empty"
	waivedFlag     = "varroa-waived-by"
	noVariableFlag = "varroa-no-variable"
)

func annotate(cmd *cobra.Command, annotation string, names []string) {
	for _, name := range names {
		must(cmd.Flags().SetAnnotation(name, annotation, []string{"true"}))
	}
}

// scope puts the command's name into the variables of these flags. It is for a flag that filters
// a list or names a victim: VARROA_RUN says who the caller is, and must not choose whose lock is
// taken away.
func scope(cmd *cobra.Command, names ...string) { annotate(cmd, scopedFlag, names) }

// scopeAll is scope for every flag that the command has so far.
func scopeAll(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().VisitAll(func(f *pflag.Flag) { scope(cmd, f.Name) })
	return cmd
}

// require makes flags mandatory. A variable will do.
func require(cmd *cobra.Command, names ...string) { annotate(cmd, requiredFlag, names) }

// requireUnless lets other flags stand in for mandatory ones. If they have variables, their names must sort first.
func requireUnless(cmd *cobra.Command, others []string, names ...string) {
	for _, name := range names {
		must(cmd.Flags().SetAnnotation(name, waivedFlag, others))
	}
}

// noVariable is for flags that override a safeguard, and so must be given each time.
func noVariable(cmd *cobra.Command, names ...string) { annotate(cmd, noVariableFlag, names) }

// refuseEmpty is for flags where a script's unset "$VARIABLE" would select another lock or run.
func refuseEmpty(cmd *cobra.Command, names ...string) { annotate(cmd, notEmptyFlag, names) }

// variable returns the name of a flag's variable, or "" if it has none.
func variable(cmd *cobra.Command, f *pflag.Flag) string {
	if f.Annotations[noVariableFlag] != nil {
		return ""
	}
	if f.Annotations[scopedFlag] == nil {
		return envflag.Variable(f.Name)
	}
	path := strings.Fields(cmd.CommandPath())[1:]
	return envflag.Variable(strings.Join(append(path, f.Name), "-"))
}

// applyEnv fills in flags from their variables, and then checks that none is missing.
func (a *app) applyEnv(cmd *cobra.Command) error {
	if cmd.HasSubCommands() || cmd.Name() == "help" || cmd.Name() == cobra.ShellCompRequestCmd {
		return nil
	}
	var problems []error
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		name := variable(cmd, f)
		if value := strings.TrimSpace(a.getenv(name)); !f.Changed && value != "" && f.Name != "help" {
			if err := cmd.Flags().Set(f.Name, value); err != nil {
				problems = append(problems, usagef("%s: %w", name, err))
				return
			}
			if cmd.LocalFlags().Lookup(f.Name) != nil {
				a.fromEnv = append(a.fromEnv, f.Name)
			}
		}
		waived := slices.ContainsFunc(f.Annotations[waivedFlag], func(other string) bool {
			return cmd.Flag(other).Value.String() != cmd.Flag(other).DefValue
		})
		switch required := f.Annotations[requiredFlag] != nil && !waived; {
		case required && !f.Changed:
			problems = append(problems, usagef("--%s is missing; give it, or set %s", f.Name, name))
		case f.Changed && strings.TrimSpace(f.Value.String()) == "" && (required || f.Annotations[notEmptyFlag] != nil):
			problems = append(problems, usagef("--%s is empty", f.Name))
		}
	})
	if len(problems) == 0 {
		a.tenant = strings.TrimSpace(a.tenant) // it is a part of each lock's name
		a.inherit(cmd)
		a.noteInherited(cmd)
	}
	return errors.Join(problems...)
}

// noteInherited speaks up if, inside "locks run", variables that may have been meant for the
// outer lock shape this command too. Dropping them instead could change which lock is taken.
func (a *app) noteInherited(cmd *cobra.Command) {
	if a.getenv(tokenVariable) == "" {
		return
	}
	for _, name := range a.fromEnv {
		if f := cmd.Flags().Lookup(name); f.Annotations[scopedFlag] == nil {
			a.notes.addf("using --%s=%s from %s, inside another \"locks run\"", name, printable(f.Value.String()), variable(cmd, f))
		}
	}
}

// duration is a flag that takes 90s, 5m, or a bare number of seconds.
type duration struct {
	value time.Duration
	given bool
}

func (d *duration) Type() string { return "duration" }

func (d *duration) String() string {
	if d.value == 0 {
		return "0" // which help leaves out as a default
	}
	return d.value.String()
}

func (d *duration) Set(text string) error {
	value, err := limits.ParseDuration(text)
	if err != nil || value < 0 {
		return errors.New("use a duration such as 90s, 5m, 1h30m or 7d, or a number of seconds, and none below 0")
	}
	d.value, d.given = value, true
	return nil
}

// number is a flag that takes only decimal, where pflag would read 010 as 8.
type number uint64

func (n *number) Type() string   { return "number" }
func (n *number) String() string { return strconv.FormatUint(uint64(*n), 10) }

func (n *number) Set(text string) error {
	value, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return errors.New("use a whole number from 0 to " + strconv.FormatUint(math.MaxUint64, 10))
	}
	*n = number(value)
	return nil
}

// signedNumber is a number that may be below 0.
type signedNumber int32

func (n *signedNumber) Type() string   { return "number" }
func (n *signedNumber) String() string { return strconv.Itoa(int(*n)) }

func (n *signedNumber) Set(text string) error {
	value, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return fmt.Errorf("use a whole number from %d to %d", math.MinInt32, math.MaxInt32)
	}
	*n = signedNumber(value)
	return nil
}

// format is the value of --output.
type format string

const (
	formatTable format = "table"
	formatJSON  format = "json"
	formatYAML  format = "yaml"
)

func formats() []string { return []string{string(formatTable), string(formatJSON), string(formatYAML)} }

func (f *format) Type() string   { return "format" }
func (f *format) String() string { return string(*f) }

func (f *format) Set(text string) error {
	if text = strings.ToLower(text); !slices.Contains(formats(), text) {
		return errors.New("use " + oneOf(formats()))
	}
	*f = format(text)
	return nil
}
