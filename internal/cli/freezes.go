package cli

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// onLock is connected for an action whose one argument is OWNER/NAME.
func (a *app) onLock(do func(ctx context.Context, c *client.Client, lock lockName) error) func(*cobra.Command, []string) error {
	return a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		lock, err := parseFullLock(args[0])
		if err != nil {
			return err
		}
		return do(ctx, c, lock)
	})
}

func (a *app) freezeCommand() *cobra.Command {
	var reason string
	var until deadline
	var exact bool
	cmd := &cobra.Command{
		Use:   "freeze OWNER/NAME --reason TEXT",
		Short: "Let a lock's holders finish, and no one new in",
		Long: `Let a lock's holders finish, and let no one new in until "locks thaw" or --until.
Waiters keep their places and see the reason. The audit log keeps who did it and why.`,
		Example: `  varroactl locks freeze platform/deploy-prod --reason "incident 4711" --until 2h`,
		Args:    arguments("OWNER/NAME"),
		RunE: a.onLock(func(ctx context.Context, c *client.Client, lock lockName) error {
			if !exact && strings.ContainsAny(lock.name, ",*?") {
				return usagef("a freeze covers one lock, and %q looks like a list or a pattern; freeze each lock, or add --exact if that is its name", lock.name)
			}
			a.noteUnknownOwner(ctx, c, lock.owner)
			if err := c.Freeze(ctx, lock.owner, lock.name, reason, until.at); err != nil {
				return err
			}
			outcome := sentence("%s frozen until it is thawed", lock)
			if !until.at.IsZero() {
				outcome = sentence("%s frozen until %s", lock, &until)
			}
			return a.print(struct {
				Lock   string     `json:"lock"`
				Reason string     `json:"reason"`
				Until  *time.Time `json:"until"`
			}{lock.String(), reason, optionalTime(until.at)}, outcome)
		}),
	}
	cmd.Flags().StringVar(&reason, "reason", "", "`text` for waiters and the audit log")
	cmd.Flags().Var(&until, "until", "when the freeze ends by itself: a duration, or a time such as 2030-01-31T18:00:00Z (default: never)")
	cmd.Flags().BoolVar(&exact, "exact", false, "the name really has a comma, * or ? in it")
	require(cmd, "reason")
	scope(cmd, "reason", "until", "exact")
	return cmd
}

// noteUnknownOwner warns of what may be a typo. It is no error, since a tenant needs no Team.
func (a *app) noteUnknownOwner(ctx context.Context, c *client.Client, owner string) {
	if _, err := c.Object(ctx, pb.Kind_KIND_TEAM, owner); !errors.Is(err, client.ErrNotFound) {
		return
	}
	for _, err := range c.Locks(ctx, client.LockFilter{Owner: owner}) {
		if err != nil {
			a.notes.addf("could not check the owner's spelling: %v", err)
		}
		return
	}
	a.notes.addf("%s has no Team and no lock in use; check the spelling of the owner", owner)
}

func (a *app) thawCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "thaw OWNER/NAME",
		Short:   "End a freeze",
		Long:    "End a freeze. For a lock that is not frozen this changes nothing, and succeeds.",
		Example: `  varroactl locks thaw platform/deploy-prod`,
		Args:    arguments("OWNER/NAME"),
		RunE: a.onLock(func(ctx context.Context, c *client.Client, lock lockName) error {
			thawed, err := c.Thaw(ctx, lock.owner, lock.name)
			if err != nil {
				return err
			}
			outcome := sentence("%s thawed", lock)
			if !thawed {
				outcome = sentence("%s is not frozen; nothing changed", lock)
			}
			return a.print(struct {
				Lock   string `json:"lock"`
				Thawed bool   `json:"thawed"`
			}{lock.String(), thawed}, outcome)
		}),
	}
}

func (a *app) dropCommand() *cobra.Command {
	var run, reason string
	cmd := &cobra.Command{
		Use:     "drop OWNER/NAME --run ID",
		Short:   "Take a run out of a lock's queue",
		Long:    "Take a run's waits out of a lock's queue. They fail with LOCK_LOST. A hold is never\ndropped. The audit log keeps who did it and why.",
		Example: `  varroactl locks drop platform/deploy-prod --run build-7 --reason "superseded by build-8"`,
		Args:    arguments("OWNER/NAME"),
		RunE: a.onLock(func(ctx context.Context, c *client.Client, lock lockName) error {
			dropped, err := c.DropWaiter(ctx, lock.owner, lock.name, run, reason)
			if err != nil {
				return err
			}
			return a.print(struct {
				Lock    string `json:"lock"`
				Run     string `json:"run"`
				Dropped int    `json:"dropped"`
			}{lock.String(), run, dropped}, sentence("%s of run %s dropped from %s", count(uint32(dropped), "wait"), run, lock))
		}),
	}
	cmd.Flags().StringVar(&run, "run", "", "the `id` of the run that waits")
	cmd.Flags().StringVar(&reason, "reason", "", "`text` for the audit log")
	require(cmd, "run")
	scope(cmd, "run", "reason")
	return cmd
}

// deadline is a flag that takes a time, or a duration from now.
type deadline struct{ at time.Time }

func (d *deadline) Type() string { return "time" }

func (d *deadline) String() string {
	if d.at.IsZero() {
		return ""
	}
	return d.at.Format(time.RFC3339)
}

// Set takes no time without a zone: a runner's is seldom that of the person who wrote the script.
func (d *deadline) Set(text string) error {
	var span duration
	if span.Set(text) == nil && span.value > 0 {
		d.at = time.Now().Add(span.value).UTC().Truncate(time.Microsecond)
		return nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02 15:04:05Z07:00", "2006-01-02 15:04Z07:00"} {
		if at, err := time.Parse(layout, text); err == nil && !at.IsZero() {
			d.at = at.UTC()
			return nil
		}
	}
	return errors.New("use a duration above 0, such as 90m or 48h, or a time with its zone, such as 2030-01-31T18:00:00Z or 2030-01-31T18:00+01:00")
}
