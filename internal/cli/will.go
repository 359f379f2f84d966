package cli

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cli/supervise"
)

// will is what a guard needs to release the hold of a killed varroactl. The endpoints and the credentials reach it
// as they reach a nested varroactl, in the command's variables.
type will struct {
	Hold client.Hold
	// Locks names all that go with the hold's token.
	Locks   string
	Timeout time.Duration
}

// will returns nil for a re-entry, whose hold the enclosing command still needs.
func (a *app) will(lock *client.Lock) []byte {
	if lock.Reentered() {
		return nil
	}
	locks := strings.Join(locksOfToken(lock.Holds(), lock.Token()), ", ")
	text, err := json.Marshal(will{ownHold(lock), locks, a.requestTimeout.value})
	must(err)
	return text
}

// executeWill runs in the guard, after the holder's death and the command's.
func executeWill(text []byte, survivors bool) {
	var w will
	must(json.Unmarshal(text, &w))
	a := &app{
		stderr: os.Stderr, notes: newNotes(os.Stderr), getenv: holderSetting,
		defaultEndpoints: devEndpoints, requestTimeout: duration{value: w.Timeout},
	}
	defer a.notes.flush()
	a.inherit(asHolder(&cobra.Command{}))
	if survivors {
		a.notes.addf("the holder was killed, and %v, so the guard did not release %s\nStop them, and then use: %s",
			supervise.ErrSurvivors, w.Locks, a.releaseLine(w.Hold))
		return
	}
	switch released, err := a.releaseHold(w.Hold); {
	case err != nil:
		a.noteUnreleased(w.Hold, err)
	case released:
		a.notes.addf("released %s, because the holder was killed and its command has ended", w.Locks)
	}
}

// holderSetting hides the variables of flags, which the holder's own flags may have overridden.
func holderSetting(name string) string {
	if name == bearerVariable || strings.HasPrefix(name, outerVariable("")) {
		return os.Getenv(name)
	}
	return ""
}

func (a *app) releaseHold(hold client.Hold) (released bool, err error) {
	o, err := a.connect()
	if err != nil {
		return false, err
	}
	defer func() { _ = o.Close() }()
	release, err := o.ReleaseHold(context.Background(), hold)
	return release.Released, err
}
