package wire

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varroa-fleet/recorder/internal/pace"
)

func TestConnect(t *testing.T) {
	const never = time.Hour
	refused := errors.New("refused")
	for name, c := range map[string]struct {
		first, later time.Duration // how long dials take
		err          error
		want         time.Duration
		wantErr      string
	}{
		"a silent first nameserver": {first: 5 * time.Second, later: 5 * time.Second, want: 5 * time.Second},
		"an outage that ends":       {first: never, want: addressTimeout},
		"a refusal":                 {err: refused, wantErr: "refused"},
		"a late refusal":            {first: 3 * time.Second, later: never, err: refused, want: 3 * time.Second, wantErr: "refused"},
		"silence":                   {first: never, later: never, want: connectTimeout, wantErr: "no connection within 20s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var dials atomic.Int32
			began := time.Now()
			conn, err := Connect(t.Context(), "node:1", func(ctx context.Context, _ string) (net.Conn, error) {
				takes := c.later
				if dials.Add(1) == 1 {
					takes = c.first
				}
				if !pace.Sleep(ctx, takes) {
					return nil, ctx.Err()
				}
				near, _ := net.Pipe()
				return near, c.err
			})
			if took := time.Since(began); took != c.want {
				t.Errorf("%s: took %v, want %v", name, took, c.want)
			}
			if (conn == nil) != (c.wantErr != "") || err != nil && err.Error() != c.wantErr {
				t.Errorf("%s: got %v, want the error %q", name, err, c.wantErr)
			}
		})
	}
}

func TestRacePassesDeadAddressesAndClosesLateOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		late, lateEnd := net.Pipe()
		live, _ := net.Pipe()
		began := time.Now()
		conn, err := race(t.Context(), 3, addressStagger, func(_ context.Context, i int) (net.Conn, error) {
			switch i {
			case 0:
				time.Sleep(time.Second)
				return late, nil
			case 1:
				return nil, errors.New("refused")
			}
			return live, nil
		})
		if took := time.Since(began); conn != live || took != addressStagger {
			t.Errorf("got %v after %v, want the last address after one head start", err, took)
		}
		if _, err := lateEnd.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("the late connection gave %v, want it closed", err)
		}
	})
}

func listenOnLoopback(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

// scriptedProxy gives one answer, and passes on the request that it got.
func scriptedProxy(t *testing.T, answer string) (*url.URL, <-chan *http.Request) {
	t.Helper()
	listener, requests := listenOnLoopback(t), make(chan *http.Request, 1)
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		request, _ := http.ReadRequest(bufio.NewReader(conn))
		requests <- request
		if answer == "" {
			<-t.Context().Done()
		}
		_, _ = io.WriteString(conn, answer)
	}()
	return &url.URL{Scheme: "http", Host: listener.Addr().String(), User: url.UserPassword("ci", "p@ss")}, requests
}

func TestTunnelCarriesAllThatFollowsTheAnswer(t *testing.T) {
	sent := strings.Repeat("x", 2*maxProxyAnswer)
	proxy, requests := scriptedProxy(t, "HTTP/1.1 200 Connection established\r\n\r\n"+sent)
	conn, err := tunnel(t.Context(), proxy, "recorder:7400")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if got, err := io.ReadAll(conn); string(got) != sent {
		t.Errorf("read %d bytes of %d: %v", len(got), len(sent), err)
	}
	r := <-requests
	if got, want := r.Method+" "+r.RequestURI+" "+r.Header.Get("Proxy-Authorization"), "CONNECT recorder:7400 Basic Y2k6cEBzcw=="; got != want {
		t.Errorf("the proxy got %q, want %q", got, want)
	}
}

func TestTunnelSaysWhyItFailed(t *testing.T) {
	for _, c := range []struct{ scheme, answer, want string }{
		{"http", "HTTP/1.1 407 \x1b[2J\r\n\r\n", "it answered 407 Proxy Authentication Required"},
		{"http", "SSH-2.0\r\n", "read its answer"},
		{"http", "HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", maxProxyAnswer) + "\r\n\r\n", "read its answer"},
		{"socks5", "", "http or https"},
	} {
		proxy, _ := scriptedProxy(t, c.answer)
		proxy.Scheme = c.scheme
		if _, err := tunnel(t.Context(), proxy, "recorder:7400"); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.20q: got %v, want %q", c.answer, err, c.want)
		}
	}
}

func TestSilentProxyIsLeftWithTheContext(t *testing.T) {
	proxy, requests := scriptedProxy(t, "")
	ctx, cancel := context.WithCancel(t.Context())
	go func() { <-requests; cancel() }()
	if _, err := tunnel(ctx, proxy, "recorder:7400"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
}
