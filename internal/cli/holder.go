package cli

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cli/supervise"
)

// A command cannot release the hold of its "locks run" at the recorder: that would look like a loss, and get it
// stopped. So each "locks run" listens on a local socket, and a varroactl inside the command asks it.

// contact is an element of VARROA_LOCK_CONTACTS, which lists each enclosing "locks run", outermost first.
type contact struct {
	Socket string `json:"socket"`
	// Secret keeps out the machine's other users, who can see the socket but not the command's variables.
	Secret string `json:"secret"`
}

type question struct {
	Secret  string
	Token   uint64
	Release bool
	// Stay says that the asker has re-entered the hold, and works under it until it hangs up.
	Stay bool
}

// holdState is what a token is to one "locks run".
type holdState string

const (
	holdUnknown   holdState = ""
	holdKept      holdState = "kept"
	holdReentered holdState = "reentered"
	holdGivenUp   holdState = "given up"
)

type answer struct {
	State holdState
	// Changed says that this question released the hold.
	Changed bool
	Problem string
}

// answerPatience is how long a question may take that needs no call to the recorder.
const answerPatience = 5 * time.Second

// holder is the lease of a command: that of its lock, and an endless one once the command has given the lock up.
type holder struct {
	lock    *client.Lock
	ctx     context.Context
	lose    context.CancelFunc
	detach  func() bool
	givenUp atomic.Bool

	mu       sync.Mutex // held during an early release
	released bool       // the recorder has confirmed an early release
	staying  int        // how many re-entries are at work
}

func newHolder(lock *client.Lock) *holder {
	h := &holder{lock: lock}
	h.ctx, h.lose = context.WithCancel(context.Background())
	h.detach = context.AfterFunc(lock.Context(), h.lose)
	return h
}

// Context implements [supervise.Lease].
func (h *holder) Context() context.Context {
	// Only the lock's own Err reads the clock, which a process that wakes from a pause needs.
	if h.lock.Context().Err() != nil && !h.givenUp.Load() {
		h.lose()
	}
	return h.ctx
}

// ValidUntil implements [supervise.Lease].
func (h *holder) ValidUntil() time.Time {
	if h.givenUp.Load() {
		return supervise.Endless().ValidUntil()
	}
	return h.lock.ValidUntil()
}

// releasedEarly waits for an early release that is under way, and reports whether there has been one.
func (h *holder) releasedEarly() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.released
}

func (h *holder) answer(ctx context.Context, q question) answer {
	switch {
	case !slices.ContainsFunc(h.lock.Holds(), func(hold client.Hold) bool { return hold.Token == q.Token }):
		return answer{State: holdUnknown}
	case h.lock.Reentered() || h.lock.Token() != q.Token:
		return answer{State: holdReentered}
	case q.Release:
		return h.giveUp(ctx)
	case q.Stay:
		return h.admit()
	case h.givenUp.Load():
		return answer{State: holdGivenUp}
	}
	return answer{State: holdKept}
}

// admit counts a re-entry, unless the hold has been given up.
func (h *holder) admit() answer {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.givenUp.Load() {
		return answer{State: holdGivenUp}
	}
	h.staying++
	return answer{State: holdKept}
}

func (h *holder) giveUp(ctx context.Context) answer {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.released {
		return answer{State: holdGivenUp}
	}
	if h.staying > 0 {
		return answer{State: holdKept, Problem: `a "locks run" that has re-entered it is still at work; wait for that first`}
	}
	if !h.givenUp.Load() && (h.Context().Err() != nil || !h.detach()) {
		return answer{State: holdKept, Problem: context.Cause(h.lock.Context()).Error()}
	}
	h.givenUp.Store(true)
	if err := h.lock.Release(ctx); err != nil {
		return answer{State: holdGivenUp, Problem: err.Error()}
	}
	h.released = true
	return answer{State: holdGivenUp, Changed: true}
}

// listen answers questions until stop is called.
func (h *holder) listen(ctx context.Context) (_ contact, stop func(), err error) {
	name := "varroa-" + rand.Text()
	at := contact{Socket: filepath.Join(os.TempDir(), name), Secret: rand.Text()}
	if runtime.GOOS == "linux" {
		at.Socket = "@" + name // an abstract socket needs no writable directory, and leaves no file after KILL
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", at.Socket)
	if err != nil {
		return contact{}, func() {}, err
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go h.serve(ctx, conn, at.Secret)
		}
	}()
	return at, func() { _ = listener.Close() }, nil
}

func (h *holder) serve(ctx context.Context, conn net.Conn, secret string) {
	defer func() { _ = conn.Close() }()
	const longestQuestion = 1024
	_ = conn.SetReadDeadline(time.Now().Add(answerPatience))
	var q question
	err := json.NewDecoder(io.LimitReader(conn, longestQuestion)).Decode(&q)
	if err != nil || subtle.ConstantTimeCompare([]byte(q.Secret), []byte(secret)) != 1 {
		return
	}
	given := h.answer(ctx, q)
	_ = json.NewEncoder(conn).Encode(given) // an asker who has gone needs no answer
	if !q.Stay || given.State != holdKept {
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	_, _ = io.Copy(io.Discard, conn) // any end of the connection is that of the re-entry
	h.mu.Lock()
	h.staying--
	h.mu.Unlock()
}

// stayInside keeps the enclosing holds that a lock has re-entered from being given up, until leave is called. One
// whose "locks run" cannot be reached can only be noticed at a renew.
func (a *app) stayInside(lock *client.Lock) (leave func(), err error) {
	var conns []*net.UnixConn
	leave = func() {
		for _, conn := range conns {
			// The holder hangs up in turn once it has counted this one out, so that a release can follow at once.
			_ = conn.SetDeadline(time.Now().Add(answerPatience))
			_ = conn.CloseWrite()
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
	}
	for _, hold := range lock.Holds() {
		if hold.Token == lock.Token() && !lock.Reentered() {
			continue
		}
		for _, at := range a.contacts() {
			conn, got, unreached := at.open(question{Token: hold.Token, Stay: true}, answerPatience)
			if unreached != nil {
				continue
			}
			if conns = append(conns, conn); got.State == holdGivenUp {
				return leave, fmt.Errorf("%w: the enclosing hold of %s has just been given up",
					client.ErrLockLost, fullName(hold.Owner, hold.Name))
			}
		}
	}
	return leave, nil
}

// contacts returns none if the variable is malformed, as it does inside an older "locks run".
func (a *app) contacts() (contacts []contact) {
	if json.Unmarshal([]byte(a.getenv(contactsVariable)), &contacts) != nil {
		return nil
	}
	return contacts
}

// askHolders returns the answer of the innermost "locks run" that has the token. It stops at one that is silent,
// which may have re-entered the hold, and still need it.
func (a *app) askHolders(q question, patience time.Duration) answer {
	for _, at := range slices.Backward(a.contacts()) {
		if got, err := at.ask(q, patience); err != nil || got.State != holdUnknown {
			return got
		}
	}
	return answer{State: holdUnknown}
}

func (at contact) ask(q question, patience time.Duration) (answer, error) {
	conn, got, err := at.open(q, patience)
	if err == nil {
		_ = conn.Close() // the answer is in
	}
	return got, err
}

// open asks a question, and leaves the connection open unless it fails.
func (at contact) open(q question, patience time.Duration) (conn *net.UnixConn, got answer, err error) {
	if conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: at.Socket}); err != nil {
		return nil, got, err
	}
	_ = conn.SetDeadline(time.Now().Add(patience))
	q.Secret = at.Secret
	if err = json.NewEncoder(conn).Encode(q); err == nil {
		err = json.NewDecoder(conn).Decode(&got)
	}
	if err != nil {
		_ = conn.Close()
	}
	return conn, got, err
}

// wasGivenUp reports whether an enclosing hold has been released early.
func (a *app) wasGivenUp(hold client.Hold) bool {
	return a.askHolders(question{Token: hold.Token}, answerPatience).State == holdGivenUp
}
