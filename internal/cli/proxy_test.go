package cli

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
)

func testHTTPSProxyIsUsed(u *user) {
	// This machine's own address, but not loopback, which is never proxied. Only the proxy leads from it to a node.
	endpoint := fmt.Sprintf("0.0.0.0:%d", refusingPort(u.T))
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != endpoint || r.Header.Get("Proxy-Authorization") == "" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		far, err := net.Dial("tcp", u.nodes.Nodes[0].Endpoint())
		if err != nil {
			return
		}
		defer far.Close()
		near, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer near.Close()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(near, far) }()
		_, _ = io.Copy(far, near)
	}))
	defer proxy.Close()
	run := func(login, exempt string) *process {
		p := u.prepare("locks run db --insecure --endpoints " + endpoint + " -- true")
		p.Env = append(p.Env, "HTTPS_PROXY=http://"+login+proxy.Listener.Addr().String(), "NO_PROXY="+exempt, "no_proxy=")
		return p.start()
	}
	anonymous, exempt := run("", ""), run("ci:secret@", "0.0.0.0")
	run("ci:secret@", "").wantExit(0)
	u.await(anonymous.stderr, "HTTPS_PROXY (NO_PROXY exempts a host): it answered 407")
	u.await(exempt.stderr, "connection refused")
}
