package casc

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varroa-fleet/recorder/internal/cell/jenkinsapi"
	"github.com/varroa-fleet/recorder/internal/notify"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// rig is a running keeper, whose recorder and Jenkins a test plays, in a synctest bubble.
type rig struct {
	file    string
	config  atomic.Pointer[pb.GetCellResponse]
	changed notify.Signal
	reloads atomic.Int32
	// jenkins answers a reload, if it is set.
	jenkins atomic.Pointer[func(context.Context) error]
	// edited says that the roles were changed in Jenkins, and unreadable what Jenkins says when asked for them.
	edited     atomic.Bool
	unreadable atomic.Pointer[error]
	stop       context.CancelFunc
}

func start(t *testing.T) *rig {
	t.Helper()
	r := &rig{file: filepath.Join(t.TempDir(), "casc", "roles.yaml"), stop: func() {}}
	r.restart(t)
	return r
}

func (r *rig) restart(t *testing.T) {
	r.stop()
	synctest.Wait()
	latest := func() (*pb.GetCellResponse, <-chan struct{}) {
		changed := r.changed.Next()
		return r.config.Load(), changed
	}
	var ctx context.Context
	ctx, r.stop = context.WithCancel(t.Context())
	cfg := Config{File: r.file, Interval: time.Hour, MiteUser: "robot", JenkinsURL: "http://jenkins"}
	go Run(ctx, cfg, latest, slog.New(slog.DiscardHandler), r)
	synctest.Wait()
}

func (r *rig) Reload(ctx context.Context) error {
	r.reloads.Add(1)
	if answer := r.jenkins.Load(); answer != nil {
		return (*answer)(ctx)
	}
	r.edited.Store(false)
	return nil
}

func (r *rig) Roles(context.Context) ([]jenkinsapi.Role, error) {
	if err := r.unreadable.Load(); err != nil {
		return nil, *err
	}
	return []jenkinsapi.Role{{Name: fmt.Sprint("edited: ", r.edited.Load())}}, nil
}

func binding(role, user string) *pb.Object {
	return &pb.Object{Name: "b", Spec: &pb.Object_JenkinsRoleBinding{JenkinsRoleBinding: &pb.JenkinsRoleBindingSpec{
		RoleRef: role, Subjects: []*pb.Subject{{Kind: pb.SubjectKind_SUBJECT_KIND_USER, Name: user}},
	}}}
}

func (r *rig) set(access ...*pb.Object) {
	r.config.Store(&pb.GetCellResponse{Access: access})
	r.changed.Notify()
}

func (r *rig) bind(user string) { r.set(binding("varroa-admin", user)) }

func (r *rig) answer(reload func(context.Context) error) { r.jenkins.Store(&reload) }

func (r *rig) expect(t *testing.T, user string, reloads int32) {
	t.Helper()
	synctest.Wait()
	text := content(t, r.file)
	if !strings.Contains(text, `user: "`+user+`"`) || !strings.Contains(text, `user: "robot"`) || r.reloads.Load() != reloads {
		t.Fatalf("after %d reloads, want %d and %s in:\n%s", r.reloads.Load(), reloads, user, text)
	}
}

func TestJenkinsReloadsOnlyAfterAChangeOrADrift(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t)
		time.Sleep(90 * time.Minute)
		if _, err := os.Stat(r.file); err == nil || r.reloads.Load() > 0 {
			t.Fatal("it acted before it had heard from the recorder")
		}
		r.bind("dev")
		r.expect(t, "dev", 1)
		r.bind("dev")
		r.expect(t, "dev", 1)
		r.bind("ops")
		r.expect(t, "ops", 2)

		time.Sleep(3 * time.Hour)
		r.expect(t, "ops", 2)
		r.edited.Store(true)
		time.Sleep(3 * time.Hour)
		r.expect(t, "ops", 3)
		put(t, r.file, "{{ edited by hand")
		time.Sleep(3 * time.Hour)
		r.expect(t, "ops", 4)
	})
}

func TestRolesThatCannotBeReadAreNotReloadedAgainAndAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t)
		r.bind("dev")
		r.expect(t, "dev", 1)
		r.unreadable.Store(new(errors.New("restarting")))
		time.Sleep(3 * time.Hour)
		r.expect(t, "dev", 1)
		// That they turn hidden is a drift: someone has chosen another strategy, or taken the mite's role.
		r.unreadable.Store(new(error(&jenkinsapi.StatusError{Status: http.StatusForbidden})))
		time.Sleep(3 * time.Hour)
		r.expect(t, "dev", 2)
	})
}

func TestARestartedMiteReloadsOnlyWhatIsOwed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t)
		r.bind("dev")
		r.expect(t, "dev", 1)
		r.restart(t)
		r.expect(t, "dev", 1)
		r.edited.Store(true)
		r.restart(t)
		r.expect(t, "dev", 2)

		r.answer(func(context.Context) error { return errors.New("starting") })
		r.bind("ops")
		r.expect(t, "ops", 3)
		r.jenkins.Store(nil)
		r.restart(t)
		r.expect(t, "ops", 4)
	})
}

func TestAFailedReloadIsRepeatedUntilItWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t)
		r.answer(func(context.Context) error { return errors.New("starting") })
		r.bind("dev")
		time.Sleep(3 * time.Second)
		r.expect(t, "dev", 3)
		r.jenkins.Store(nil)
		time.Sleep(10 * time.Minute)
		r.expect(t, "dev", 4)
	})
}

func TestASlowReloadHoldsUpNoWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, finished := start(t), make(chan struct{})
		r.answer(func(context.Context) error { <-finished; return nil })
		for _, user := range []string{"a", "b", "c"} {
			r.bind(user)
			r.expect(t, user, 1)
		}
		close(finished)
		r.expect(t, "c", 2)
	})
}

func TestAFailedWriteIsRepeatedAndNotReloaded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t)
		r.bind("dev")
		r.expect(t, "dev", 1)
		broken := filepath.Join(filepath.Dir(r.file), "other.yaml")
		put(t, broken, "jenkins: {authorizationStrategy: [")
		r.bind("ops")
		time.Sleep(time.Minute)
		r.expect(t, "dev", 1)
		must(t, os.Remove(broken))
		time.Sleep(time.Minute)
		r.expect(t, "ops", 2)
	})
}

func TestRolesWithNoAdministratorAreNotWritten(t *testing.T) {
	inFolder, elsewhere := binding("varroa-admin", "dev"), binding("varroa-admin", "dev")
	inFolder.GetJenkinsRoleBinding().JenkinsScope = &pb.JenkinsScope{Type: pb.JenkinsScopeType_JENKINS_SCOPE_TYPE_FOLDER, Folder: "a"}
	elsewhere.GetJenkinsRoleBinding().Controllers = &pb.ControllerScope{Namespaces: []string{"other"}}
	synctest.Test(t, func(t *testing.T) {
		r := start(t)
		const theirs = "jenkins: {authorizationStrategy: {roleBased: {roles: {global: [{name: admins}]}}}}"
		other := filepath.Join(filepath.Dir(r.file), "jenkins.yaml")
		must(t, os.MkdirAll(filepath.Dir(other), 0o700))
		put(t, other, theirs)
		for _, access := range [][]*pb.Object{nil, {binding("varroa-operator", "dev")}, {binding("varroa-admin", "Robot")}, {inFolder}, {elsewhere}} {
			r.set(access...)
			time.Sleep(70 * time.Minute)
			if _, err := os.Stat(r.file); err == nil || content(t, other) != theirs || r.reloads.Load() > 0 {
				t.Fatalf("it acted on %v", access)
			}
		}
		r.bind("alice")
		r.expect(t, "alice", 1)
		r.set()
		r.expect(t, "alice", 1)
	})
}

func TestValidate(t *testing.T) {
	for want, cfg := range map[string]Config{
		"<nil>":                {},
		"must end in .yaml":    {File: "roles.json", Interval: 1, MiteUser: "m"},
		"begins with a dot":    {File: "/home/ci/.jenkins/casc/roles.yaml", Interval: 1, MiteUser: "m"},
		"--casc-interval":      {File: "roles.yaml", MiteUser: "m"},
		"needs --jenkins-user": {File: "roles.yaml", Interval: 1},
		"needs --casc-file":    {BuildUser: "b"},
		"as the mite's user":   {File: "roles.yaml", Interval: 1, MiteUser: "b-m", BuildUser: "b"},
		"cannot be anonymous":  {File: "roles.yaml", Interval: 1, MiteUser: "anonymous"},
	} {
		if err := cfg.Validate(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%+v: got %v, want %s", cfg, err, want)
		}
	}
}
