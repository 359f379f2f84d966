package wire

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
)

// maxProxyAnswer bounds the head of a proxy's answer.
const maxProxyAnswer = 64 << 10

// DialFromEnvironment connects through the proxy in HTTPS_PROXY, unless the address is on loopback or in NO_PROXY.
//
// gRPC does that by itself only if it is given no dialer, and then does not tell when the tunnel is open.
func DialFromEnvironment(ctx context.Context, address string) (net.Conn, error) {
	proxy, err := http.ProxyFromEnvironment(&http.Request{URL: &url.URL{Scheme: "https", Host: address}})
	if err != nil {
		return nil, err
	}
	if proxy == nil {
		return DialTCP(ctx, address)
	}
	conn, err := tunnel(ctx, proxy, address)
	if err != nil {
		return nil, fmt.Errorf("through the proxy %s of HTTPS_PROXY (NO_PROXY exempts a host): %w", proxy.Host, err)
	}
	return conn, nil
}

func tunnel(ctx context.Context, proxy *url.URL, address string) (net.Conn, error) {
	defaultPort, known := map[string]string{"http": "80", "https": "443"}[proxy.Scheme]
	if !known {
		return nil, fmt.Errorf("its scheme must be http or https, not %q", proxy.Scheme)
	}
	raw, err := DialTCP(ctx, net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), defaultPort)))
	if err != nil {
		return nil, err
	}
	conn := raw
	if proxy.Scheme == "https" {
		conn = tls.Client(raw, &tls.Config{ServerName: proxy.Hostname()})
	}
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	conn, err = requestTunnel(conn, proxy.User, address)
	if !stop() {
		return nil, ctx.Err()
	}
	if err != nil {
		_ = raw.Close()
	}
	return conn, err
}

func requestTunnel(conn net.Conn, user *url.Userinfo, address string) (net.Conn, error) {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if user != nil {
		password, _ := user.Password()
		login := base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
		request.Header.Set("Proxy-Authorization", "Basic "+login)
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	limited := &io.LimitedReader{R: conn, N: maxProxyAnswer}
	reader := bufio.NewReader(limited)
	response, err := http.ReadResponse(reader, request) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return nil, fmt.Errorf("read its answer: %w", err)
	}
	if response.StatusCode/100 != 2 {
		return nil, fmt.Errorf("it answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	limited.N = math.MaxInt64
	return bufferedConn{conn, reader}, nil
}

// bufferedConn keeps the server's first bytes, which may have come with the proxy's answer.
type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
