package federation

import (
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varroa-fleet/recorder/internal/limits"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Reason says why a binding or a role is in its state on a hive.
type Reason string

// The reasons. docs/guides/federation.md explains each.
const (
	Federated Reason = "Federated"

	NoSubjects           Reason = "NoSubjects"
	TenantScope          Reason = "TenantScope"
	RoleNotFound         Reason = "RoleNotFound"
	NoJenkinsProjection  Reason = "NoJenkinsProjection"
	JenkinsRoleNotFound  Reason = "JenkinsRoleNotFound"
	NonGlobalJenkinsRole Reason = "NonGlobalJenkinsRole"
	ReservedRole         Reason = "ReservedRole"

	HiveUnavailable                     Reason = "HiveUnavailable"
	JenkinsRoleCollision                Reason = "JenkinsRoleCollision"
	JenkinsRoleWriteFailed              Reason = "JenkinsRoleWriteFailed"
	JenkinsRoleBindingCollision         Reason = "JenkinsRoleBindingCollision"
	JenkinsRoleBindingWriteFailed       Reason = "JenkinsRoleBindingWriteFailed"
	StaleJenkinsRoleBindingDeleteFailed Reason = "StaleJenkinsRoleBindingDeleteFailed"
	StaleJenkinsRoleDeleteFailed        Reason = "StaleJenkinsRoleDeleteFailed"
)

// State returns the state that goes with the reason.
func (r Reason) State() pb.FederationState {
	switch r {
	case "":
		return pb.FederationState_FEDERATION_STATE_UNSPECIFIED
	case Federated:
		return pb.FederationState_FEDERATION_STATE_FEDERATED
	case NoSubjects, TenantScope, RoleNotFound, NoJenkinsProjection, JenkinsRoleNotFound, NonGlobalJenkinsRole, ReservedRole:
		return pb.FederationState_FEDERATION_STATE_SKIPPED
	default:
		return pb.FederationState_FEDERATION_STATE_FAILED
	}
}

// Outcome is what became of one binding or role on one hive.
type Outcome struct {
	Reason  Reason
	Message string
}

// BindingStatus returns a binding's next status. Reports has a key for each hive of the fleet, with
// nil if that hive has yet to report on this generation. Such a hive keeps its entry and holds back
// observedGeneration, but not the other hives' entries.
func BindingStatus(name string, generation int64, previous *pb.ObjectStatus, reports map[string]*Report, now time.Time) *pb.ObjectStatus {
	next := &pb.ObjectStatus{ObservedGeneration: generation}
	for _, hive := range slices.Sorted(maps.Keys(reports)) {
		entry, report := entryOf(previous, hive), reports[hive]
		staleCopy := Reason(entry.GetReason()) == StaleJenkinsRoleBindingDeleteFailed
		switch {
		case report == nil:
			next.ObservedGeneration = previous.GetObservedGeneration()
		case staleCopy && report.Unlisted && report.Bindings[name].Reason != HiveUnavailable:
			// A skip would say that the earlier copy is gone, which no one has seen.
		default:
			entry = advance(entry, hive, report.Bindings[name], now)
		}
		if entry != nil {
			next.Federation = append(next.Federation, entry)
		}
	}
	return next
}

// RoleStatus is BindingStatus for a VarroaRole, which has entries only for faults. Its
// observedGeneration moves only when they do.
func RoleStatus(name string, generation int64, previous *pb.ObjectStatus, reports map[string]*Report, now time.Time) *pb.ObjectStatus {
	next := &pb.ObjectStatus{ObservedGeneration: previous.GetObservedGeneration()}
	for _, hive := range slices.Sorted(maps.Keys(reports)) {
		entry := entryOf(previous, hive)
		if report := reports[hive]; report != nil && !report.Unlisted {
			entry = advance(entry, hive, report.Roles[name], now)
		}
		if entry != nil {
			next.Federation = append(next.Federation, entry)
		}
	}
	if !slices.Equal(next.Federation, previous.GetFederation()) {
		next.ObservedGeneration = generation
	}
	return next
}

func entryOf(status *pb.ObjectStatus, hive string) *pb.HiveStatus {
	for _, entry := range status.GetFederation() {
		if entry.Cluster == hive {
			return entry
		}
	}
	return nil
}

// advance returns the same entry if it says the same already, and nil for no outcome.
func advance(entry *pb.HiveStatus, hive string, outcome Outcome, now time.Time) *pb.HiveStatus {
	if outcome.Reason == "" {
		return nil
	}
	state, message := outcome.Reason.State(), clip(outcome.Message)
	if entry.GetState() == state && Reason(entry.GetReason()) == outcome.Reason && entry.GetMessage() == message {
		return entry
	}
	// Kubernetes keeps whole seconds.
	at := timestamppb.New(now.Truncate(time.Second))
	return &pb.HiveStatus{Cluster: hive, State: state, Reason: string(outcome.Reason), Message: message, LastTransitionTime: at}
}

// clip makes one bounded line of a message, much of which a hive may have written.
func clip(message string) string {
	message = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, message)
	return strings.ToValidUTF8(message[:min(len(message), limits.Text)], "")
}
