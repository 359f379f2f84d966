//go:build linux

package network

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

func TestAOneWayCutHoldsOnlyItsOwnBytesUntilItHeals(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	n, err := Proxies()
	check(err)
	defer n.Close()
	const node = Party(1)
	listener, err := net.Listen("tcp", n.Addresses(node).Listen.String())
	check(err)
	defer listener.Close()
	connect := func(from Party) (near, far net.Conn) {
		near, err := n.Dial(from)(t.Context(), n.Addresses(node).API.String())
		check(err)
		far, err = listener.Accept()
		check(err)
		t.Cleanup(func() { _, _ = near.Close(), far.Close() })
		return near, far
	}
	receive := func(conn net.Conn, patience time.Duration) error {
		check(conn.SetReadDeadline(time.Now().Add(patience)))
		_, err := io.ReadFull(conn, make([]byte, 1))
		return err
	}
	send := func(from, to net.Conn, patience time.Duration) error {
		_, err := from.Write([]byte{1})
		check(err)
		return receive(to, patience)
	}

	victim, toVictim := connect(ClientHost(0))
	bystander, toBystander := connect(ClientHost(1))
	heal, err := n.Cut([]Rule{{From: node, To: ClientHost(0), Percent: 100}})
	check(err)
	if err := send(toVictim, victim, 2*retransmit); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a read across the cut gave %v", err)
	}
	check(send(victim, toVictim, time.Minute))
	check(send(toBystander, bystander, time.Minute))
	if stopped, err := heal(); stopped == 0 || err != nil {
		t.Errorf("the cut reports %d packets stopped, and %v", stopped, err)
	}
	check(receive(victim, time.Minute))
}
