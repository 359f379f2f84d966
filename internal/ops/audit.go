package ops

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/internal/ops/view"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// AuditQuery selects entries of the audit log.
type AuditQuery struct {
	Action string `json:"action,omitempty" jsonschema:"only this action, or this family of actions, such as fleetlock"`
	Actor  string `json:"actor,omitempty" jsonschema:"only acts of this actor"`
	Target string `json:"target,omitempty" jsonschema:"only acts on this target, such as OWNER/NAME"`
	Run    string `json:"run,omitempty" jsonschema:"only acts that concern the run with this id"`
	Page
	// Only varroactl sets these two. Without them, the whole log is read from its newest entry.
	Since       time.Time `json:"-"`
	OldestFirst bool      `json:"-"`
}

func (q AuditQuery) excludes(e *pb.AuditEntry) bool {
	differs := func(wanted, value string) bool { return wanted != "" && wanted != value }
	otherAction := differs(q.Action, e.Action) && !strings.HasPrefix(e.Action, q.Action+".")
	return otherAction || differs(q.Actor, e.Actor) || differs(q.Target, e.Target) || differs(q.Run, e.Run) ||
		e.Time.AsTime().Before(q.Since)
}

// Audit is a page of the audit log.
type Audit struct {
	Entries []view.AuditEntry `json:"entries"`
	More
}

func (l Audit) rows() ([]view.AuditEntry, More) { return l.Entries, l.More }

// ListAudit reads the audit log.
func (o Ops) ListAudit(ctx context.Context, q AuditQuery) (list Audit, err error) {
	fetch := func(page *pb.Page) ([]*pb.AuditEntry, string, error) {
		request := &pb.ListAuditRequest{Caller: o.caller, Page: page, NewestFirst: !q.OldestFirst}
		response, err := o.recorder.ListAudit(ctx, request)
		return slices.DeleteFunc(response.GetEntries(), q.excludes), response.GetNextCursor(), err
	}
	list.Entries, list.More, err = fill(q.Page, view.NewAuditEntry, fetch)
	return list, err
}
