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
	// At the default --port, these give the gateway and the first mite their own defaults. The gateway
	// also takes the next port, and so does the second mite.
	gatewayOffset = 40
	miteOffset    = 80
)

func loopback(port int) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
}

// offsets returns how far above the first port each port of the cluster is, in rising order.
func offsets(cells bool) (all []int) {
	for node := range nodeCount {
		for offset := range httpOffset + 1 {
			all = append(all, node*stride+offset)
		}
	}
	if cells {
		all = append(all, gatewayOffset, gatewayOffset+1, miteOffset, miteOffset+1)
	}
	return all
}

// choosePort checks that every port of a cluster at first is free. Given 0, it finds such a place.
func choosePort(first int, cells bool) (int, error) {
	needed := offsets(cells)
	if highest := math.MaxUint16 - needed[len(needed)-1]; first > highest {
		return 0, fmt.Errorf("--port %d leaves no room for the other nodes; the highest is %d", first, highest)
	}
	if first != 0 {
		return first, checkPorts(first, needed)
	}
	var err error
	for range 50 {
		// Below the range of outgoing connections, one of which could take the port of a node
		// while it restarts.
		first = 10_000 + rand.N(20_000)
		if err = checkPorts(first, needed); err == nil {
			return first, nil
		}
	}
	return 0, fmt.Errorf("found no free ports: %w", err)
}

func checkPorts(first int, needed []int) error {
	for _, offset := range needed {
		port := first + offset
		err := probe(port, offset%stride == gossipOffset)
		if errors.Is(err, syscall.EADDRINUSE) {
			return fmt.Errorf("port %d is in use; stop what listens there, or choose another --port (0 picks free ports)", port)
		}
		if err != nil {
			return fmt.Errorf("cannot use port %d: %w; choose another --port", port, err)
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
