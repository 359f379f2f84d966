package wire

import (
	"net"
	"strconv"
	"syscall"
	"testing"
)

func TestDialGoesOnToTheLiveAddress(t *testing.T) {
	live := listenOnLoopback(t).Addr().String()
	_, port, _ := net.SplitHostPort(live)
	number, _ := strconv.Atoi(port)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// Linux drops the SYNs for a listener whose backlog is full, as a dead host would.
	dead, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	check(err)
	defer syscall.Close(dead)
	check(syscall.Bind(dead, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 2}, Port: number}))
	check(syscall.Listen(dead, 0))
	filler, err := net.Dial("tcp", "127.0.0.2:"+port)
	check(err)
	defer filler.Close()

	conn, err := dialAny(t.Context(), []string{"127.0.0.2", "127.0.0.1"}, port)
	check(err)
	defer conn.Close()
	if got := conn.RemoteAddr().String(); got != live {
		t.Errorf("connected to %s, want %s", got, live)
	}
}
