//go:build curl

package web

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	"github.com/varroa-fleet/recorder/internal/web/webtest"
)

// guide has the code blocks of the guide to locks over HTTP.
type guide struct {
	// steps follow one another in one shell, and print the lines of answers.
	steps, answers string
	script, tls    string
	team           string
}

func readGuide() (g guide) {
	text := string(must(os.ReadFile("../../docs/guides/http.md")))
	for _, block := range regexp.MustCompile("(?s)```(sh|json|yaml)\n(.*?)```").FindAllStringSubmatch(text, -1) {
		switch code := block[2]; {
		case block[1] == "json":
			g.answers += code
		case block[1] == "yaml":
			g.team = code
		case strings.HasPrefix(code, "#!"):
			g.script = code
		case strings.HasPrefix(code, "curl()"):
			g.tls = code
		case !strings.HasPrefix(code, "api="): // the test's cluster has another address
			g.steps += code
		}
	}
	return g
}

// terminal is where a reader of the guide types.
type terminal struct{ api, dir, prelude string }

func (term terminal) command(t *testing.T, code string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 2*cluster.Patience)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "sh", "-eu", "-c", term.prelude+code)
	cmd.Dir, cmd.Env, cmd.Stderr = term.dir, append(cluster.Environ(), "api="+term.api), t.Output()
	cmd.WaitDelay = time.Second
	return cmd
}

func TestTheGuideWithCurl(t *testing.T) {
	t.Parallel()
	f := webtest.StartInsecure(t, 3)
	follower := slices.Index(f.Nodes, f.Others(f.Leader())[0])
	followGuide(t, f, terminal{api: f.URL(follower) + apiRoot, dir: t.TempDir()}, "")
}

func TestTheGuideWithCurlOverTLS(t *testing.T) {
	t.Parallel()
	a := api{Fleet: webtest.StartSecure(t)}
	a.nobody = anonymous(a.Fleet, 0)
	a.sre = a.user("oncall", "sre")
	a.bound(t, "deployer", "developer", "payments")
	terminalOf := func(user string) terminal {
		term, files := terminal{a.URL(1) + apiRoot, t.TempDir(), readGuide().tls}, a.PKI.User(user).Files
		for name, file := range map[string]string{"ca.crt": files.CA, "tls.crt": files.Cert, "tls.key": files.Key} {
			if err := os.Symlink(file, filepath.Join(term.dir, name)); err != nil {
				t.Fatal(err)
			}
		}
		return term
	}
	said, err := terminalOf("stranger").command(t, "exec 2>&1\n"+readGuide().script).Output()
	if err == nil || !strings.Contains(string(said), "PERMISSION_DENIED") || strings.Contains(string(said), "deploy.sh") {
		t.Errorf("for a user with no role, the script ended with %v, and said %s", err, said)
	}
	followGuide(t, a.Fleet, terminalOf("deployer"), "deployer")
}

func followGuide(t *testing.T, f *webtest.Fleet, term terminal, user string) {
	g := readGuide()
	f.Apply(g.team)
	expectAnswers(t, string(must(term.command(t, g.steps).Output())), g.answers)
	f.ExpectLock("payments", "deploy")
	f.ExpectLock("payments", "rig-2")

	// The work fails, which must neither be hidden nor leave the lock held.
	work := []byte("#!/bin/sh\necho $1 >deployed\nexit 7\n")
	if err := os.WriteFile(filepath.Join(term.dir, "deploy.sh"), work, 0o700); err != nil {
		t.Fatal(err)
	}
	release := f.Claim("payments", "earlier", "payments", "deploy", "")
	script := term.command(t, g.script)
	if err := script.Start(); err != nil {
		t.Fatal(err)
	}
	cluster.Eventually(t, func() error {
		if rows := f.Locks("payments", "deploy"); len(rows) != 2 || rows[1].Terms.GetHolder().GetUser() != user {
			return fmt.Errorf("the lock has %v, want a wait of the user %q", rows, user)
		}
		return nil
	})
	earlier := f.Locks("payments", "deploy")[0].Token

	// The longest wait outlasts the server's time-outs, and a lease that is much shorter.
	began := time.Now()
	longest := `curl -sS -w '%{http_code}' "$api/holds" --json '{"lock":"payments/deploy","key":"k","ttlSeconds":8,"wait":30}'`
	said := string(must(term.command(t, longest).Output()))
	if !strings.HasSuffix(said, fmt.Sprint(http.StatusAccepted)) || time.Since(began) < limits.Park {
		t.Errorf("after %s, the longest wait ended with %s", time.Since(began), said)
	}

	release()
	if err := script.Wait(); script.ProcessState.ExitCode() != 7 {
		t.Errorf("the script ended with %v, want the status of its work", err)
	}
	if token := string(must(os.ReadFile(filepath.Join(term.dir, "deployed")))); token != fmt.Sprintln(earlier+1) {
		t.Errorf("the work got the token %s after %d", token, earlier)
	}
	f.AwaitLock("payments", "deploy") // no one collects the grant of the longest wait
}

// expectAnswers compares lines of JSON objects, but for the values that differ from run to run.
func expectAnswers(t *testing.T, printed, documented string) {
	t.Helper()
	parse := func(lines string) (objects []map[string]json.RawMessage) {
		for line := range strings.Lines(lines) {
			var object map[string]json.RawMessage
			if err := json.Unmarshal([]byte(line), &object); err != nil {
				t.Fatalf("%v: %s", err, line)
			}
			for _, name := range []string{"run", "key", "token", "updated", "until", "reason"} {
				if object[name] != nil {
					object[name] = json.RawMessage("0")
				}
			}
			objects = append(objects, object)
		}
		return objects
	}
	if want := parse(documented); len(want) == 0 || !reflect.DeepEqual(parse(printed), want) {
		t.Errorf("the guide's commands printed\n%s\nand it shows\n%s", printed, documented)
	}
}
