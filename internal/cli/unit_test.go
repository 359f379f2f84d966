package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"os/exec"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"sigs.k8s.io/yaml"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/ops/view"
)

func TestEveryCommandHasAnExampleAndSafeVariables(t *testing.T) {
	var walk func(cmd *cobra.Command)
	walk = func(cmd *cobra.Command) {
		if cmd.Name() == "help" || cmd.Name() == "completion" {
			return
		}
		if path := strings.TrimPrefix(cmd.CommandPath(), "varroactl"); !cmd.HasSubCommands() && !strings.Contains(cmd.Example, path) {
			t.Errorf("%s has no example of itself", cmd.CommandPath())
		}
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if name := variable(cmd, f); f.Name == "force" && name != "" {
				t.Errorf("%s --force can be left exported as %s", cmd.CommandPath(), name)
			}
			if name := variable(cmd, f); strings.HasPrefix(name, "VARROA_LOCK_") || name == "VARROA_TOKEN" || !strings.Contains(f.Usage, name) {
				t.Errorf("%s --%s reads %s, which is reserved, or help does not show", cmd.CommandPath(), f.Name, name)
			}
		})
		for _, sub := range cmd.Commands() {
			walk(sub)
		}
	}
	walk(new(app).root())
}

func TestDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{"0": 0, "90": 90 * time.Second, "010": 10 * time.Second, "1.5": 1500 * time.Millisecond, "5m": 5 * time.Minute, "1h30m": 90 * time.Minute,
		"7d": 168 * time.Hour, "1d12h": 36 * time.Hour} {
		var d duration
		if err := d.Set(text); err != nil || d.value != want || !d.given {
			t.Errorf("%q gave %+v, %v; want %v", text, d, err, want)
		}
	}
	for _, text := range []string{"", "-1", "-5m", "5 m", "1e3", "NaN", ".", "99999999999999999999", "1w", "1d12", "1m30"} {
		if d := new(duration); d.Set(text) == nil {
			t.Errorf("%q was read as %v", text, d.value)
		}
	}
}

func FuzzDuration(f *testing.F) {
	for _, seed := range []string{"90", "1h1ns", "-0", "+.5"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var first, second duration
		if first.Set(text) != nil {
			return
		}
		if err := second.Set(first.String()); err != nil || first != second || first.value < 0 {
			t.Errorf("%q gave %v, and that gave %v, %v", text, first.value, second.value, err)
		}
	})
}

func listOf(views ...view.AuditEntry) func(yield func(view.AuditEntry, error) bool) {
	return func(yield func(view.AuditEntry, error) bool) {
		for _, v := range views {
			if !yield(v, nil) {
				return
			}
		}
	}
}

func reasons() listing[view.AuditEntry] {
	return listing[view.AuditEntry]{key: "entries", header: "REASON RUN", row: func(v view.AuditEntry) []string { return []string{v.Reason, v.Run} }}
}

// Whatever the text, no format lets it act on a terminal, and JSON and YAML keep it exactly.
func FuzzOutput(f *testing.F) {
	for _, seed := range []string{"", "a\tb\nc\n\n", " x\n y", "\x1b[2J", "\u009b\x7f\u0085", "\u202eevil", "a\u2028b", "\xff", "yes", "010", "1e3", "~", "\U0001F41D", "\ufeff", "2026-01-01", "<<", "0o-7", "\uffff", "No", "1:20"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		row := view.AuditEntry{Reason: text, Token: limits.Token - 1}
		for _, format := range []format{formatTable, formatJSON, formatYAML} {
			var out bytes.Buffer
			if err := printList(&app{stdout: &out, format: format}, reasons(), listOf(row, row)); err != nil {
				t.Fatal(err)
			}
			printed := out.String() + remark(text)
			if !utf8.ValidString(printed) || strings.ContainsAny(printed, "\x00\x07\x08\t\r\x1b\x7f\u0085\u009b\u2028\u202e\u2066") {
				t.Errorf("%s is not safe: %q", format, printed)
			}
			var got struct{ Entries []view.AuditEntry }
			var err error
			switch format {
			case formatTable:
				if lines := strings.Count(out.String(), "\n"); lines != 3 {
					t.Errorf("the table has %d lines: %q", lines, &out)
				}
				continue
			case formatJSON:
				err = json.Unmarshal(out.Bytes(), &got)
			case formatYAML:
				err = yaml.Unmarshal(out.Bytes(), &got)
			}
			if err != nil || len(got.Entries) != 2 || utf8.ValidString(text) && (got.Entries[0] != row || got.Entries[1] != row) {
				t.Errorf("%s was read back as %+v, %v:\n%s", format, got, err, &out)
			}
		}
	})
}

func TestLongTableHasEveryRowAndOneHeader(t *testing.T) {
	for _, n := range []int{limits.Page - 1, limits.Page, 2*limits.Page + 5} {
		var out bytes.Buffer
		err := printList(&app{stdout: &out, format: formatTable}, reasons(), listOf(make([]view.AuditEntry, n)...))
		if lines := strings.Count(out.String(), "\n"); err != nil || lines != n+1 || strings.Count(out.String(), "REASON") != 1 {
			t.Errorf("%d rows gave %d lines, %v", n, lines, err)
		}
	}
}

func TestListCutShortIsNotValidJSON(t *testing.T) {
	var out bytes.Buffer
	err := printList(&app{stdout: &out, format: formatJSON}, reasons(), func(yield func(view.AuditEntry, error) bool) {
		listOf(make([]view.AuditEntry, 100)...)(yield)
		yield(view.AuditEntry{}, client.ErrUnavailable)
	})
	if !errors.Is(err, client.ErrUnavailable) || out.Len() == 0 || json.Valid(out.Bytes()) {
		t.Errorf("got %v, and %d bytes that are valid: %t", err, out.Len(), json.Valid(out.Bytes()))
	}
}

func TestShellWord(t *testing.T) {
	for _, text := range []string{"", "a/b", "a b", "it's", "$(exit)", "a;b", "~", "*"} {
		if got, err := exec.Command("sh", "-c", "printf '[%s]' "+shellWord(text)).Output(); err != nil || string(got) != "["+text+"]" {
			t.Errorf("the shell read %q as %s, %v", text, got, err)
		}
	}
}

func TestAge(t *testing.T) {
	now := time.Now()
	for d, want := range map[time.Duration]string{-time.Hour: "0s", 59 * time.Second: "59s", 61 * time.Second: "1m1s", 150 * time.Minute: "2h30m", 49 * time.Hour: "2d1h"} {
		if got := age(now.Add(-d), now); got != want {
			t.Errorf("%v is %q, want %q", d, got, want)
		}
	}
}
