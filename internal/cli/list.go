package cli

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// lockView is one hold, wait or freeze. Every field is always there, so that scripts need no defaults.
type lockView struct {
	Lock         string    `json:"lock"`
	State        string    `json:"state"`
	Run          string    `json:"run"`
	Token        uint64    `json:"token"`
	Position     uint32    `json:"position"`
	Owner        string    `json:"owner"`
	Name         string    `json:"name"`
	Tenant       string    `json:"tenant"`
	Cell         string    `json:"cell"`
	Instance     string    `json:"instance"`
	Job          string    `json:"job"`
	TTLSeconds   float64   `json:"ttlSeconds"`
	FreeOnExpiry bool      `json:"freeOnExpiry"`
	Since        time.Time `json:"since"`
	termsView
	Until *time.Time `json:"until"`
}

// termsView is how a lock was asked for. A freeze has only a note, which is its reason.
type termsView struct {
	Mode     string `json:"mode"`
	Limit    uint32 `json:"limit"`
	Priority int32  `json:"priority"`
	Note     string `json:"note"`
}

func modeOf(e *pb.LockEntry) string {
	switch {
	case e.Run == "":
		return ""
	case e.Limit > 0:
		return "counted"
	case e.Shared:
		return "shared"
	}
	return "exclusive"
}

// stateOf is empty for the event that ends a claim or a freeze.
func stateOf(e *pb.LockEntry) string {
	if e.State == pb.LockState_LOCK_STATE_UNSPECIFIED {
		return ""
	}
	return word(e.State, "LOCK_STATE_")
}

func (v termsView) modeCell() string {
	if v.Limit > 0 {
		return fmt.Sprintf("%s(%d)", v.Mode, v.Limit)
	}
	return v.Mode
}

func (v termsView) priorityCell() string {
	if v.Priority == 0 {
		return ""
	}
	return strconv.Itoa(int(v.Priority))
}

func (v lockView) noteCell() string {
	if v.Until != nil {
		return fmt.Sprintf("%s (until %s)", v.Note, v.Until.Format(time.RFC3339))
	}
	return v.Note
}

func newLockView(e *pb.LockEntry) (lockView, bool) {
	return lockView{
		Lock:         fullName(e.Lock.GetOwner(), e.Lock.GetName()),
		State:        stateOf(e),
		Run:          e.Run,
		Token:        e.Token,
		Position:     e.Position,
		Owner:        e.Lock.GetOwner(),
		Name:         e.Lock.GetName(),
		Tenant:       e.Tenant,
		Cell:         e.Cell,
		Instance:     e.Instance,
		Job:          e.Job,
		TTLSeconds:   float64(e.TtlMs) / 1000,
		FreeOnExpiry: e.FreeOnExpiry,
		Since:        timeOf(e.Since),
		termsView:    termsView{modeOf(e), e.Limit, e.Priority, e.Note},
		Until:        optionalTime(timeOf(e.Until)),
	}, true
}

func (a *app) listLocksCommand() *cobra.Command {
	var filter client.LockFilter
	var watch bool
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List holders, waiters and freezes",
		Long: `List each lock's freeze, its holders, and then its queue. A lock that is free is not
listed. With --watch each change follows as it happens, until Ctrl-C.`,
		Example: `  varroactl locks list --owner platform
  varroactl locks list --watch
  varroactl locks list -o json | jq '.locks[] | select(.state == "releasing")'`,
		Args: arguments(),
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			if watch {
				return a.watchLocks(ctx, c, filter)
			}
			return printList(a, listing[lockView]{
				key:    "locks",
				header: []string{"LOCK", "STATE", "TENANT", "RUN", "TOKEN", "POSITION", "CELL", "AGE", "MODE", "PRIORITY", "NOTE"},
				row: func(v lockView) []string {
					return []string{
						v.Lock, v.State, v.Tenant, v.Run, figure(v.Token), figure(uint64(v.Position)), v.Cell, age(v.Since, time.Now()),
						v.modeCell(), v.priorityCell(), v.noteCell(),
					}
				},
				none: "no holds or waits found",
			}, viewsOf(c.Locks(ctx, filter), newLockView))
		}),
	}
	cmd.Flags().StringVar(&filter.Owner, "owner", "", "only locks that this `tenant` owns")
	cmd.Flags().StringVar(&filter.Name, "name", "", "only locks with this bare `name`")
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "go on to print each change; JSON is then one object a line")
	scope(cmd, "owner", "name", "watch")
	return cmd
}
