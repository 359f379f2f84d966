package casc

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/varroa-fleet/recorder/internal/cell/jenkinsapi"
)

// hidden stands for the digest of roles that the mite may not read.
const hidden = "hidden"

// Jenkins is what the mite asks of its controller.
type Jenkins interface {
	Reload(context.Context) error
	Roles(context.Context) ([]jenkinsapi.Role, error)
}

// loaded is how things stood after the last reload. Jenkins drops permissions that it does not know, so its
// roles are compared with what it made of the file, and not with the file.
type loaded struct {
	File  string `json:"file"`
	Roles string `json:"roles"`
}

// reloader has Jenkins reload only after a change of the files or a drift of its roles. A reload applies all of
// JCasC, and so undoes more than roles: under jenkins.nodes, it deletes the agents that were added by hand.
type reloader struct {
	jenkins Jenkins
	file    string
	logger  *slog.Logger
	wake    chan struct{}
	// owed is set from a change of the files until the reloader has taken note of it.
	owed   atomic.Bool
	last   loaded
	warned bool
}

func newReloader(file string, j Jenkins, logger *slog.Logger) *reloader {
	r := &reloader{jenkins: j, file: file, logger: logger, wake: make(chan struct{}, 1)}
	// Without a sound record, Jenkins may not have loaded what an earlier mite wrote, and last matches nothing.
	if data, err := read(r.recordPath()); err == nil {
		_ = json.Unmarshal(data, &r.last)
	}
	return r
}

// recordPath is where last outlives the mite. JCasC reads no file of this name.
func (r *reloader) recordPath() string {
	return filepath.Join(filepath.Dir(r.file), "."+filepath.Base(r.file)+".loaded")
}

// check asks for a reload if the files changed, and otherwise for a look at the roles in Jenkins.
func (r *reloader) check(changed bool) {
	if changed {
		r.owed.Store(true)
	}
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *reloader) run(ctx context.Context) {
	failures := newRetrier()
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
		case <-retry:
		}
		err := r.reloadIfDue(ctx)
		if ctx.Err() != nil {
			return
		}
		retry = failures.after(err, r.logger, "Jenkins has not reloaded its roles")
	}
}

func (r *reloader) reloadIfDue(ctx context.Context) error {
	if r.owed.Swap(false) {
		r.remember(loaded{})
	}
	data, err := read(r.file)
	if err != nil {
		return err
	}
	file := fmt.Sprintf("%x", sha256.Sum256(data))
	if file == r.last.File {
		if roles := r.digest(ctx); roles == "" || roles == r.last.Roles {
			return nil
		}
		r.logger.Warn("the roles in Jenkins are not those that it last loaded; reloading them")
		r.remember(loaded{})
	}
	if err := r.jenkins.Reload(ctx); err != nil {
		return err
	}
	r.remember(loaded{File: file, Roles: r.digest(ctx)})
	return nil
}

// digest returns that of the roles in Jenkins, or "" if Jenkins gave no answer.
func (r *reloader) digest(ctx context.Context) string {
	roles, err := r.jenkins.Roles(ctx)
	switch status := jenkinsapi.Status(err); {
	case status == http.StatusForbidden || status == http.StatusNotFound:
		if !r.warned {
			r.logger.Warn("edits of the roles in Jenkins will last until the next reload; to have them undone, " +
				"give the mite's user Overall/SystemRead, and run Jenkins with -Djenkins.security.SystemReadPermission=true")
		}
		r.warned = true
		return hidden
	case err != nil:
		if ctx.Err() == nil {
			r.logger.Warn("cannot check the roles in Jenkins for edits", "error", err)
		}
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", roles)))
}

// remember is not durable, since a lost or torn record costs only one reload.
func (r *reloader) remember(state loaded) {
	r.last = state
	data, _ := json.Marshal(state)
	if err := os.WriteFile(r.recordPath(), data, 0o600); err != nil {
		r.logger.Warn("cannot record the last reload", "error", err)
	}
}
