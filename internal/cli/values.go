package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/ops"
	"github.com/varroa-fleet/recorder/internal/ops/view"
)

func (a *app) valueCommand() *cobra.Command {
	return group("value", "Set, read and list the values that locks carry",
		a.setValueCommand(), a.getValueCommand(), a.listValuesCommand())
}

// valueFlags name the lock whose value or leader is meant.
type valueFlags struct {
	owner string
	token number
	exact bool
}

func (f *valueFlags) register(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&f.owner, "owner", "",
		"the `tenant` that owns the lock (default: that of the enclosing hold, or the caller's)")
	refuseEmpty(cmd, "owner")
	return asHolder(withExact(cmd, &f.exact))
}

// resolve returns the enclosing hold that a name means. If there is none, only the lock and --token are filled in.
func (f *valueFlags) resolve(a *app, text string) (client.Hold, error) {
	lock, err := a.parseTypedLock(text, f.owner, f.exact)
	if err != nil {
		return client.Hold{}, err
	}
	holds, _ := a.enclosingHolds() // only a help with defaults, so a malformed list is none
	holds = slices.DeleteFunc(holds, func(h client.Hold) bool {
		otherLock := h.Name != lock.name || lock.owner != "" && h.Owner != lock.owner
		return otherLock || f.token != 0 && h.Token != uint64(f.token)
	})
	if len(holds) == 0 {
		hold := client.Hold{Owner: cmp.Or(lock.owner, a.tenant), Name: lock.name, Token: uint64(f.token)}
		if hold.Owner == "" {
			return hold, errNoOwner(text)
		}
		return hold, nil
	}
	innermost := holds[len(holds)-1]
	for _, other := range holds {
		if other.Owner != innermost.Owner {
			return other, usagef("%q may be the enclosing %s or %s; give OWNER/NAME", text,
				fullName(other.Owner, other.Name), fullName(innermost.Owner, innermost.Name))
		}
	}
	return innermost, nil
}

func refOf(hold client.Hold) ops.LockRef { return ops.LockRef{Lock: fullName(hold.Owner, hold.Name)} }

func (a *app) setValueCommand() *cobra.Command {
	var flags valueFlags
	cmd := &cobra.Command{
		Use:   "set [OWNER/]NAME VALUE|- [--token N]",
		Short: "Write the value of a lock that you hold",
		Long: `Give a lock a value of up to 64 KiB of UTF-8, which outlasts the hold. Only the lock's
exclusive holder can: anyone else gets LOCK_LOST. An empty value deletes it.

With -, the value is all of stdin, including any newline at its end.`,
		Example: `  varroactl --tenant payments locks run db -- sh -c './migrate && varroactl locks value set db 42'
  varroactl --tenant payments locks value set platform/deploy-prod - --token "$token" <release.json`,
		Args: arguments("NAME", "VALUE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if flags.token == 0 && cmd.Flags().Changed("token") {
				return usagef("--token is 0, which no hold has")
			}
			hold, err := flags.resolve(a, args[0])
			if err != nil {
				return err
			}
			if hold.Token == 0 {
				return usagef(`--token is missing, and no enclosing "locks run" holds %s`, refOf(hold).Lock)
			}
			if !cmd.Flags().Changed("tenant") {
				a.tenant = cmp.Or(hold.Tenant, a.tenant) // a hold further out may be another tenant's
			}
			value, err := a.readValue(args[1])
			if err != nil {
				return err
			}
			return a.asTenant(func(ctx context.Context, o ops.Direct, _ []string) error {
				r, err := o.SetValue(ctx, ops.ValueWrite{LockRef: refOf(hold), Token: hold.Token, Value: value})
				return a.report(r, err, either(r.Size > 0,
					sentence("value of %s set (%s)", r.Lock, count(r.Size, "byte")), sentence("value of %s deleted", r.Lock)))
			})(cmd, args)
		},
	}
	cmd.Flags().Var(&flags.token, "token", "the hold's fencing token (default: that of the enclosing hold)")
	scope(cmd, "token")
	return flags.register(cmd)
}

// readValue returns the argument, or stdin for "-". It reads no further than one byte past the limit.
func (a *app) readValue(argument string) (string, error) {
	if argument != "-" {
		return argument, nil
	}
	value, err := io.ReadAll(io.LimitReader(a.stdin, limits.Value+1))
	if err != nil {
		return "", fmt.Errorf("read the value: %w", err)
	}
	if len(value) > limits.Value {
		message := fmt.Sprintf("the value on stdin is longer than the limit of %d KiB", limits.Value>>10)
		return "", &client.Error{Code: client.ErrInvalidArgument, Message: message}
	}
	return string(value), nil
}

func (a *app) getValueCommand() *cobra.Command {
	var flags valueFlags
	return flags.register(&cobra.Command{
		Use:   "get [OWNER/]NAME",
		Short: "Print the value of a lock",
		Long: `Print a lock's value, and a newline unless it ends with one. On a terminal, control
characters are spelt out. If the lock has no value, nothing is printed and the status is 0.`,
		Example: `  deployed=$(varroactl locks value get platform/deploy-prod)`,
		Args:    arguments("NAME"),
		RunE: a.connected(func(ctx context.Context, o ops.Direct, args []string) error {
			hold, err := flags.resolve(a, args[0])
			if err != nil {
				return err
			}
			v, err := o.GetValue(ctx, refOf(hold))
			return a.report(v, err, func(w io.Writer) error { return a.writeValue(w, v) })
		}),
	})
}

func (a *app) writeValue(w io.Writer, v view.Value) error {
	if v.Value == "" {
		if isTerminal(w) { // a script needs no remark on each first run
			a.notes.addf("%s has no value", v.Lock)
		}
		return nil
	}
	text := strings.TrimSuffix(v.Value, "\n")
	if isTerminal(w) {
		text = strings.Join(view.Each(strings.Split(text, "\n"), printable), "\n")
	}
	_, err := io.WriteString(w, text+"\n")
	return err
}

func (a *app) listValuesCommand() *cobra.Command {
	var owner string
	return withOwner(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the locks that have a value",
		Long:    "List the locks that have a value, with its size in bytes and the hold that wrote it.",
		Example: `  varroactl locks value list --owner platform`,
		RunE: a.connected(func(ctx context.Context, o ops.Direct, _ []string) error {
			return printList(a, listing[view.ListedValue]{
				key:    "values",
				header: "LOCK SIZE TENANT TOKEN UPDATED",
				row: func(v view.ListedValue) []string {
					return []string{v.Lock, figure(uint64(v.Size)), v.Tenant, figure(v.Token), timeCell(&v.Updated)}
				},
				none: "no values found among the locks that you may read",
			}, ops.All(ctx, o.ListValues, ops.ValueQuery{Owner: strings.TrimSpace(owner)}, 0))
		}),
	}, &owner, "only locks that this `tenant` owns")
}
