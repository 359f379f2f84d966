package federation

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/varroa-fleet/recorder/internal/limits"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

type fleet = map[string]*Report

// moment is one step of a story. Its place in the story is both the time and the generation.
type moment struct {
	reports fleet
	want    string
}

func says(reason Reason, message string) *Report {
	outcomes := map[string]Outcome{"x": {reason, message}}
	return &Report{Bindings: outcomes, Roles: outcomes}
}

func unlisted(reason Reason) *Report {
	return &Report{Bindings: map[string]Outcome{"x": {reason, ""}}, Unlisted: true}
}

func tell(t *testing.T, next func(string, int64, *pb.ObjectStatus, fleet, time.Time) *pb.ObjectStatus, story []moment) {
	var status *pb.ObjectStatus
	for i, m := range story {
		status = next("x", int64(i+1), status, m.reports, time.Unix(int64(i+1), 5))
		got := fmt.Sprint("generation ", status.ObservedGeneration)
		for _, e := range status.Federation {
			got += fmt.Sprintf(", %s %s at %d", e.Cluster, e.Reason, e.LastTransitionTime.Seconds)
		}
		if got != m.want {
			t.Fatalf("step %d: got %q, want %q", i+1, got, m.want)
		}
	}
}

func TestBindingStatus(t *testing.T) {
	ok := says(Federated, "")
	tell(t, BindingStatus, []moment{
		{fleet{"eu": ok, "us": nil}, "generation 0, eu Federated at 1"},
		{fleet{"eu": ok, "us": ok}, "generation 2, eu Federated at 1, us Federated at 2"},
		{fleet{"eu": says(Federated, "new"), "us": nil}, "generation 2, eu Federated at 3, us Federated at 2"},
		{fleet{"us": says(StaleJenkinsRoleBindingDeleteFailed, "")}, "generation 4, us StaleJenkinsRoleBindingDeleteFailed at 4"},
		{fleet{"us": unlisted(NoSubjects)}, "generation 5, us StaleJenkinsRoleBindingDeleteFailed at 4"},
		{fleet{"us": unlisted(HiveUnavailable)}, "generation 6, us HiveUnavailable at 6"},
		{fleet{"us": unlisted(NoSubjects)}, "generation 7, us NoSubjects at 7"},
		{fleet{}, "generation 8"},
	})
}

func TestRoleStatus(t *testing.T) {
	ok, stale := &Report{}, says(StaleJenkinsRoleDeleteFailed, "")
	tell(t, RoleStatus, []moment{
		{fleet{"eu": ok, "us": ok}, "generation 0"},
		{fleet{"eu": stale, "us": ok}, "generation 2, eu StaleJenkinsRoleDeleteFailed at 2"},
		{fleet{"eu": stale, "us": unlisted("")}, "generation 2, eu StaleJenkinsRoleDeleteFailed at 2"},
		{fleet{"eu": unlisted(""), "us": ok}, "generation 2, eu StaleJenkinsRoleDeleteFailed at 2"},
		{fleet{"eu": nil}, "generation 2, eu StaleJenkinsRoleDeleteFailed at 2"},
		{fleet{"eu": ok, "us": stale}, "generation 6, us StaleJenkinsRoleDeleteFailed at 6"},
		{fleet{"eu": ok}, "generation 7"},
	})
}

func TestAHivesTextIsCutToOneLine(t *testing.T) {
	report := says(HiveUnavailable, "a\n\x1b[2J"+strings.Repeat("€", limits.Text))
	got := BindingStatus("x", 1, nil, fleet{"eu": report}, time.Unix(1, 0)).Federation[0].Message
	if len(got) > limits.Text || !utf8.ValidString(got) || !strings.HasPrefix(got, "a  [2J€") {
		t.Errorf("got %q", got)
	}
}
