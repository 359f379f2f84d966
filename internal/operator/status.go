package operator

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/varroa-fleet/recorder/internal/manifest"
	"github.com/varroa-fleet/recorder/internal/operator/federation"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// readyCondition says whether the recorder holds an object.
const readyCondition = "Ready"

// status is an object's status in Kubernetes. In a merge patch, a nil list removes its field.
type status struct {
	ObservedGeneration int64                 `json:"observedGeneration,omitempty"`
	Conditions         []metav1.Condition    `json:"conditions"`
	Federation         []manifest.HiveStatus `json:"federation"`
}

func hasFederation(kind pb.Kind) bool {
	return kind == pb.Kind_KIND_VARROA_ROLE || kind == pb.Kind_KIND_VARROA_ROLE_BINDING
}

// statusOf takes a status that cannot be read for none, which the next pass overwrites.
func statusOf(u *unstructured.Unstructured) (s status) {
	if fields, ok := u.Object["status"].(map[string]any); !ok || runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &s) != nil {
		return status{}
	}
	return s
}

func (s status) federation() *pb.ObjectStatus {
	out := &pb.ObjectStatus{ObservedGeneration: s.ObservedGeneration}
	for _, h := range s.Federation {
		entry := &pb.HiveStatus{Cluster: h.Cluster, State: federation.Reason(h.Reason).State(), Reason: h.Reason, Message: h.Message}
		if at, err := time.Parse(time.RFC3339, h.LastTransitionTime); err == nil {
			entry.LastTransitionTime = timestamppb.New(at)
		}
		out.Federation = append(out.Federation, entry)
	}
	return out
}

// statusWriter tells Kubernetes what the mirror and the hives' passes have found.
type statusWriter struct {
	*operator
	// written holds the items that a patch has made obsolete, until the cache catches up.
	written map[*item]bool
}

type statusChange struct {
	key  key
	item *item
	next status
	// superseded means that the object now has a newer version than item.
	superseded bool
}

func (w *statusWriter) pass(ctx context.Context) error {
	items, err := w.store.snapshot(ctx)
	if err != nil {
		return err
	}
	hives, err := w.fleet.hives(ctx)
	if err != nil {
		return err
	}
	mirrored, now := w.mirrored.Load(), time.Now()
	results := w.latestResults(hives, items)
	w.metrics.observe(results)

	var changes []*statusChange
	written := map[*item]bool{}
	for k, it := range items {
		if w.written[it] {
			written[it] = true
			continue
		}
		next := it.status
		next.Conditions = slices.Clone(next.Conditions)
		condition, known := readiness(k, it, mirrored)
		changed := known && meta.SetStatusCondition(&next.Conditions, condition)
		if hasFederation(k.kind) {
			merged := manifest.FromObject(&pb.Object{Status: results.status(k, it, now)}).Status
			next.ObservedGeneration, next.Federation = merged.ObservedGeneration, merged.Federation
		} else if known {
			next.ObservedGeneration = condition.ObservedGeneration
		}
		if changed || next.ObservedGeneration != it.status.ObservedGeneration || !slices.Equal(next.Federation, it.status.Federation) {
			changes = append(changes, &statusChange{key: k, item: it, next: next})
		}
	}
	errs := each(changes, func(c *statusChange) error { return w.patch(ctx, c) })
	for _, c := range changes {
		written[c.item] = c.superseded
	}
	w.written = written
	return cmp.Or(errs...) // One cause tends to fail many calls, so the first error will do.
}

// readiness returns an object's Ready condition, or false if there is nothing new to say.
func readiness(k key, it *item, m *mirrored) (metav1.Condition, bool) {
	generation := it.live.GetGeneration()
	refused := func(status metav1.ConditionStatus, r *pb.Refusal) metav1.Condition {
		return metav1.Condition{
			Type: readyCondition, Status: status, ObservedGeneration: generation,
			Reason: camelCase(refusal.Name(r.Code)), Message: refusal.Name(r.Code) + ": " + r.Message,
		}
	}
	if it.flaw != nil {
		return refused(metav1.ConditionFalse, refusal.Invalid("%v", it.flaw)), true
	}
	if m == nil {
		return metav1.Condition{}, false
	}
	if v := m.verdicts[k]; v.reading == it.reading {
		if v.refusal != nil {
			return refused(metav1.ConditionFalse, v.refusal), true
		}
		return metav1.Condition{
			Type: readyCondition, Status: metav1.ConditionTrue, ObservedGeneration: generation,
			Reason: "Applied", Message: "the recorder holds this object",
		}, true
	}
	if m.outage == nil {
		return metav1.Condition{}, false
	}
	// An outage undoes no answer that this generation has had, and its text changes with each try.
	next, last := refused(metav1.ConditionUnknown, m.outage), meta.FindStatusCondition(it.status.Conditions, readyCondition)
	return next, last == nil || last.ObservedGeneration != generation || last.Status == next.Status && last.Reason != next.Reason
}

func camelCase(code string) string {
	var out strings.Builder
	for word := range strings.FieldsFuncSeq(code, func(r rune) bool { return r == '_' }) {
		out.WriteString(word[:1] + strings.ToLower(word[1:]))
	}
	return out.String()
}

// patch names the version that it was made from, so it never describes another.
func (w *statusWriter) patch(ctx context.Context, c *statusChange) error {
	data, err := json.Marshal(struct {
		Metadata manifest.Metadata `json:"metadata"`
		Status   status            `json:"status"`
	}{manifest.Metadata{Name: c.key.name, ResourceVersion: c.item.live.GetResourceVersion()}, c.next})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, kubeTimeout)
	defer cancel()
	patched, err := w.fleet.core.metadata.Resource(resourceOf(c.key.kind)).Patch(ctx, c.key.name, types.MergePatchType, data,
		metav1.PatchOptions{FieldValidation: metav1.FieldValidationIgnore}, "status")
	switch {
	case err == nil:
		c.superseded = patched.ResourceVersion != c.item.live.GetResourceVersion()
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		// The event that the cache lacks brings another pass.
		c.superseded = apierrors.IsConflict(err)
	default:
		return fmt.Errorf("write the status of %s: %w", c.key, err)
	}
	return nil
}
