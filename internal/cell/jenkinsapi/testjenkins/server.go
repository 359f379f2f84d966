// Package testjenkins imitates, for tests, the parts of Jenkins's remote API that a mite uses. It follows the source
// of Jenkins and its Pipeline plugins where that is awkward:
//
//   - Names ignore case, a crumb belongs to a session, and an answer has only what its tree asks for.
//   - Equal queue items merge. Undeclared parameters are dropped, and declared ones are read by their type.
//   - A Pipeline stops building before its result is final.
//   - A list of builds is loaded whole, whatever range is asked for.
//   - A stop only interrupts a build, unless that has no executor: then it is a hard kill.
//
// Nothing happens in it by itself: a test starts and ends each build.
package testjenkins

import (
	"crypto/rand"
	"maps"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Server is one Jenkins, under the context path /ci.
type Server struct {
	URL, User, TokenFile string

	mu      sync.Mutex
	token   string
	jobs    map[string]*job
	queue   []*item
	lastID  uint64
	merges  int
	reloads int
	// life counts the restarts, each of which ends all sessions.
	life   int
	faults Faults
}

// Faults are the ways in which the server misbehaves.
type Faults struct {
	// Starting answers every request with 503, as Jenkins does while it loads.
	Starting bool
	// LoseAnswers queues, cancels or stops a build, and then drops the connection.
	LoseAnswers bool
	// Veto keeps builds out of the queue, as a QueueDecisionHandler can.
	Veto bool
	// Hide gives 404 for this item and all below it, as a missing Job/Read does.
	Hide string
	// Failing gives 500 for this job and its builds.
	Failing string
	// ShowOnProbe ends Hide just as a caller asks whether Jenkins lists anything at all.
	ShowOnProbe bool
	// Blank, unless empty, is the whole answer to every read, as a proxy might give it.
	Blank string
	// NoCancel takes Job/Cancel from the user.
	NoCancel bool
	// StartOnCancel starts the build of a queue item just before a request to cancel the item.
	StartOnCancel bool
	// SwallowStops answers a stop and does nothing, as can happen while a Pipeline's script is fetched.
	SwallowStops bool
}

type job struct {
	// parameters is nil if the job lacks the property, and empty after parameters([]).
	parameters []Parameter
	disabled   bool
	next       uint64
	builds     []*Build
}

// Start runs a server until the test ends.
func Start(t testing.TB) *Server {
	s := &Server{User: "mite", TokenFile: filepath.Join(t.TempDir(), "token"), token: rand.Text(), jobs: map[string]*job{}}
	if err := os.WriteFile(s.TokenFile, []byte(s.token+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewUnstartedServer(s)
	s.URL = "http://" + server.Listener.Addr().String() + contextPath
	server.Start()
	t.Cleanup(server.Close)
	return s
}

func (s *Server) lock() (unlock func()) {
	s.mu.Lock()
	return s.mu.Unlock
}

// SetFaults replaces the faults.
func (s *Server) SetFaults(f Faults) { defer s.lock()(); s.faults = f }

// AddJob makes a job, or makes it anew, with the string parameters that it declares. Its folders exist for
// as long as they have a job.
func (s *Server) AddJob(fullName string, parameters ...string) {
	defer s.lock()()
	j := &job{next: 1}
	for _, name := range parameters {
		j.parameters = append(j.parameters, Parameter{Name: name, Type: String})
	}
	s.jobs[fullName] = j
}

// Disable disables a job.
func (s *Server) Disable(fullName string) { defer s.lock()(); s.jobs[fullName].disabled = true }

// DeleteJob deletes a job with its builds.
func (s *Server) DeleteJob(fullName string) { defer s.lock()(); delete(s.jobs, fullName) }

// Reloads counts the reloads of the configuration.
func (s *Server) Reloads() int { defer s.lock()(); return s.reloads }

// Restart restarts Jenkins. It keeps only the waiting items of its queue, and has no build in memory but those that
// are running. These resume at once, but lack an executor until [Server.Reattach].
func (s *Server) Restart() {
	defer s.lock()()
	s.life++
	s.queue = s.waiting("")
	for _, j := range s.jobs {
		for _, b := range j.builds {
			b.loaded, b.detached = b.Building, b.Building
		}
	}
}

// Reattach gives an executor to each build that has resumed.
func (s *Server) Reattach() {
	defer s.lock()()
	for _, j := range s.jobs {
		for _, b := range j.builds {
			b.detached = false
		}
	}
}

func (s *Server) hidden(fullName string) bool {
	return s.faults.Hide != "" && strings.HasPrefix(fullName+"/", s.faults.Hide+"/")
}

// children returns the names of what lies directly in a folder.
func (s *Server) children(folder string) []string {
	var names []string
	for fullName := range maps.Keys(s.jobs) {
		if rest, ok := strings.CutPrefix(fullName, strings.TrimPrefix(folder+"/", "/")); ok && !s.hidden(fullName) {
			name, _, _ := strings.Cut(rest, "/")
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// child returns the name of the item in a folder that Jenkins finds under the given one. Any folder
// ignores case. Those of multibranch projects, as all here do, try again with the %-escapes undone.
func (s *Server) child(folder, asked string) (name string, found bool) {
	tries := []string{asked}
	if decoded, err := url.PathUnescape(asked); err == nil && folder != "" {
		tries = append(tries, decoded)
	}
	for _, try := range tries {
		for _, name := range s.children(folder) {
			if strings.EqualFold(strings.ToUpper(name), strings.ToUpper(try)) {
				return name, true
			}
		}
	}
	return "", false
}
