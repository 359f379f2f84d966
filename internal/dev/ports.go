package dev

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
)

const (
	nodeCount = 3
	// stride is the distance from one node's ports to the next one's.
	stride = 10
	// A node takes its gRPC port and the three after it.
	gossipOffset = 2
	httpOffset   = 3
	highestPort  = math.MaxUint16 - (nodeCount-1)*stride - httpOffset
)

func loopback(port int) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
}

// choosePort checks that every port of a cluster at first is free. Given 0, it finds such a place.
func choosePort(first int) (int, error) {
	if first > highestPort {
		return 0, fmt.Errorf("--port %d leaves no room for the other nodes; the highest is %d", first, highestPort)
	}
	if first != 0 {
		return first, checkPorts(first)
	}
	var err error
	for range 50 {
		// Below the range of outgoing connections, one of which could take the port of a node
		// while it restarts.
		first = 10_000 + rand.N(20_000)
		if err = checkPorts(first); err == nil {
			return first, nil
		}
	}
	return 0, fmt.Errorf("found no free ports: %w", err)
}

func checkPorts(first int) error {
	for node := range nodeCount {
		for offset := range httpOffset + 1 {
			port := first + node*stride + offset
			err := probe(port, offset == gossipOffset)
			if errors.Is(err, syscall.EADDRINUSE) {
				return fmt.Errorf("port %d is in use; stop what listens there, or choose another --port (0 picks free ports)", port)
			}
			if err != nil {
				return fmt.Errorf("cannot use port %d: %w; choose another --port", port, err)
			}
		}
	}
	return nil
}

func probe(port int, udpToo bool) error {
	listener, err := net.Listen("tcp", loopback(port))
	if err != nil {
		return err
	}
	if err := listener.Close(); err != nil || !udpToo {
		return err
	}
	socket, err := net.ListenPacket("udp", loopback(port))
	if err != nil {
		return err
	}
	return socket.Close()
}
