package mitetest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cell/budget"
	"github.com/varroa-fleet/recorder/internal/cell/mite"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

// Instance is the instance of every cell.
const Instance = "pod-1"

// Mite is a mite in the test's process. Nothing but its files outlasts a Stop.
type Mite struct {
	// Config may be changed before a Start.
	Config mite.Config

	t        testing.TB
	endpoint string
	stop     func()

	mu    sync.Mutex
	cut   bool
	conns []*link
}

// link is a connection to the recorder that can fall silent, as when a network drops all packets.
type link struct {
	net.Conn
	silent atomic.Bool
}

func (l *link) Read(p []byte) (int, error) {
	for {
		if n, err := l.Conn.Read(p); err != nil || !l.silent.Load() {
			return n, err
		}
	}
}

func (l *link) Write(p []byte) (int, error) {
	if l.silent.Load() {
		return len(p), nil
	}
	return l.Conn.Write(p)
}

func newMite(t testing.TB, cell, endpoint string) *Mite {
	m := &Mite{t: t, endpoint: endpoint, stop: func() {}, Config: mite.Config{
		Cell: cell, Instance: Instance, Listen: FreeAddress(t), TokenFile: filepath.Join(t.TempDir(), "token"), Budgets: budget.Defaults(),
	}}
	t.Cleanup(m.Stop)
	return m
}

// FreeAddress returns an address to listen on. On Linux its IP is its own, so that no other test
// takes the port during a restart.
func FreeAddress(t testing.TB) string {
	t.Helper()
	host := "127.0.0.1"
	if runtime.GOOS == "linux" {
		host = fmt.Sprintf("127.%d.%d.%d", 1+rand.N(250), rand.N(250), 1+rand.N(250))
	}
	listener, err := net.Listen("tcp", host+":0")
	Check(t, err)
	Check(t, listener.Close())
	return listener.Addr().String()
}

// URL returns where the API is.
func (m *Mite) URL() string { return "http://" + m.Config.Listen }

// Token returns the bearer token.
func (m *Mite) Token() string {
	m.t.Helper()
	token, err := os.ReadFile(m.Config.TokenFile)
	Check(m.t, err)
	return strings.TrimSpace(string(token))
}

// Start runs the mite, and waits until it answers.
func (m *Mite) Start() {
	m.t.Helper()
	Check(m.t, m.Config.Validate())
	recorder, err := client.New(client.Config{Endpoints: []string{m.endpoint}, Cell: m.Config.Cell, Instance: Instance, Dial: m.dial})
	Check(m.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- mite.Run(ctx, m.Config, recorder, slog.New(slog.DiscardHandler)) }()
	m.stop = sync.OnceFunc(func() {
		cancel()
		if err := errors.Join(<-ended, recorder.Close()); err != nil {
			m.t.Error(err)
		}
	})
	AwaitHealth(m.t, m.URL())
}

// AwaitHealth waits until a mite answers.
func AwaitHealth(t testing.TB, url string) {
	t.Helper()
	cluster.Eventually(t, func() error {
		response, err := http.Get(url + "/healthz")
		if err != nil {
			return err
		}
		if response.StatusCode != http.StatusOK {
			err = errors.New(response.Status)
		}
		return errors.Join(err, response.Body.Close())
	})
}

// Stop ends the mite, if it runs.
func (m *Mite) Stop() { m.stop() }

// Cut breaks or mends the mite's way to the recorder.
func (m *Mite) Cut(cut bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.cut = cut; cut {
		for _, conn := range m.conns {
			_ = conn.Close()
		}
		m.conns = nil
	}
}

// Silence cuts the mite's way to the recorder, and neither end is told.
func (m *Mite) Silence() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cut = true
	for _, conn := range m.conns {
		conn.silent.Store(true)
	}
}

func (m *Mite) dial(ctx context.Context, address string) (net.Conn, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.cut {
		return nil, errors.New("the way is cut")
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	l := &link{Conn: conn}
	m.conns = append(m.conns, l)
	return l, nil
}
