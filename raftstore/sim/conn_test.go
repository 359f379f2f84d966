package sim

import (
	"bytes"
	"io"
	"net"
	"os"
	"time"

	"github.com/varroa-fleet/recorder/internal/pace"
)

// The first byte of a call on Raft's transport.
var callNames = [...]string{"AppendEntries", "RequestVote", "InstallSnapshot", "TimeoutNow", "RequestPreVote"}

const (
	greetingMessage = "a greeting"
	probeMessage    = "a probe"
	snapshotMessage = "a snapshot's data"
)

// packet is one Write on its way. Nil data is the end of the stream.
type packet struct {
	data    []byte
	arrives time.Time
}

// conn is one end of a connection. Like TCP it keeps its order, and loses data only by losing all that follows.
// Raft sends each call and each answer in one Write, so a Write is a message, at which a fault may strike.
type conn struct {
	network *network
	link    *link
	peer    *conn
	owner   *listener
	caller  bool
	// changed wakes a Read, which alone uses timer.
	changed chan struct{}
	timer   *time.Timer

	// The rest is guarded by network.mu.
	inbound  []packet
	deadline time.Time
	closed   bool
	// muted means that nothing more that this end sends will arrive.
	muted bool
	// greeting and call are what a caller has sent first and last, and callName names the latter.
	greeting, call []byte
	callName       string
}

func newConn(n *network, l *link) *conn {
	return &conn{network: n, link: l, changed: make(chan struct{}, 1), timer: time.NewTimer(time.Hour)}
}

func (c *conn) Read(buffer []byte) (int, error) {
	for {
		n, wake, err := c.tryRead(buffer)
		if n > 0 || err != nil {
			return n, err
		}
		if wake.IsZero() {
			<-c.changed
			continue
		}
		c.timer.Reset(time.Until(wake))
		select {
		case <-c.changed:
		case <-c.timer.C:
		}
	}
}

// tryRead returns, if there is nothing to read yet, when to look again.
func (c *conn) tryRead(buffer []byte) (n int, wake time.Time, err error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	now, wake := time.Now(), c.deadline
	switch {
	case c.closed:
		return 0, wake, net.ErrClosed
	case !c.deadline.IsZero() && !now.Before(c.deadline):
		return 0, wake, os.ErrDeadlineExceeded
	case len(c.inbound) == 0:
		return 0, wake, nil
	}
	next := &c.inbound[0]
	if now.Before(next.arrives) {
		if wake.IsZero() || next.arrives.Before(wake) {
			wake = next.arrives
		}
		return 0, wake, nil
	}
	if next.data == nil {
		return 0, wake, io.EOF
	}
	n = copy(buffer, next.data)
	if next.data = next.data[n:]; len(next.data) == 0 {
		c.inbound = c.inbound[1:]
	}
	return n, wake, nil
}

func (c *conn) Write(data []byte) (int, error) {
	n, w, l := c.network, c.network.world, c.link
	n.mu.Lock()
	closed, muted := c.closed, c.muted
	message := c.describe(data)
	n.mu.Unlock()
	if closed {
		return 0, net.ErrClosed
	} else if muted {
		return len(data), nil
	}

	if message.what == "InstallSnapshot" {
		w.check.sendingSnapshot(l, data)
	}
	f := w.faultAt(l.random, message)
	// Only a whole call to Raft can come again, on a connection of its own.
	repeatable := c.caller && c.callName != greetingMessage && c.callName != probeMessage && c.callName != "InstallSnapshot"
	if f.kind == repeat && !repeatable {
		f.kind = noFault
	}
	if f.kind == lose || f.kind == reset {
		f.lasts = 0
		w.noteFault(l.from, f.kind, "%s, to %s", message.what, l.to.name)
	} else if f.kind != noFault {
		w.noteFault(l.from, f.kind, "%s, to %s, %s later", message.what, l.to.name, f.lasts.Round(time.Millisecond))
	}
	if f.kind != noFault {
		l.from.trouble(f.lasts + aftermath)
		l.to.trouble(f.lasts + aftermath)
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	switch f.kind {
	case lose:
		c.muted = true
	case reset:
		c.closeLocked()
	case delay:
		c.send(data, n.until(f.lasts))
	case repeat:
		again := append(bytes.Clone(c.greeting), c.call...)
		w.actors.Go(func() { n.replay(l, again, f.lasts) })
		fallthrough
	default:
		c.send(data, time.Time{})
	}
	return len(data), nil
}

// describe names what is being written, and remembers a call so that it can be repeated.
func (c *conn) describe(data []byte) step {
	switch {
	case !c.caller:
	case c.greeting == nil:
		c.greeting, c.callName = bytes.Clone(data), greetingMessage
	case bytes.Contains(c.greeting, []byte(" probe ")):
		c.callName = probeMessage
	case c.callName == "InstallSnapshot":
		c.call, c.callName = append(c.call, data...), snapshotMessage
	default:
		c.call, c.callName = append(c.call[:0], data...), callNames[data[0]]
	}
	s := step{kind: rareMessage, node: c.link.from, what: c.callName}
	if !c.caller {
		s.what = c.peer.callName
	}
	if s.what == "AppendEntries" || s.what == probeMessage || s.what == greetingMessage {
		s.kind = commonMessage
	}
	if !c.caller {
		s.what = "the answer to " + s.what
	}
	return s
}

// send queues data for the peer. network.mu must be held.
func (c *conn) send(data []byte, notBefore time.Time) {
	if c.muted || c.closed || c.peer.closed {
		return
	}
	arrives := time.Now().Add(c.link.random.between(100*time.Microsecond, time.Millisecond))
	for _, limit := range []time.Time{notBefore, c.link.blockedUntil} {
		if limit.After(arrives) {
			arrives = limit
		}
	}
	c.peer.inbound = append(c.peer.inbound, packet{bytes.Clone(data), arrives})
	c.peer.wake()
}

func (c *conn) wake() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

// replay delivers a call a second time, and ignores the answer.
func (n *network) replay(l *link, greetingAndCall []byte, after time.Duration) {
	if !pace.Sleep(n.world.faulty, after) {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if c := n.connect(l.from, l.to); c != nil {
		c.callName = "a repeated call"
		c.send(greetingAndCall, time.Time{})
		c.closeLocked()
	}
}

func (c *conn) Close() error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.closeLocked()
	return nil
}

func (c *conn) closeLocked() {
	c.send(nil, time.Time{})
	c.closed = true
	if c.owner != nil {
		delete(c.owner.conns, c)
	}
	c.wake()
}

func (c *conn) SetDeadline(t time.Time) error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.deadline = t
	c.wake()
	return nil
}

func (c *conn) SetReadDeadline(t time.Time) error { return c.SetDeadline(t) }
func (c *conn) SetWriteDeadline(time.Time) error  { return nil } // a Write never waits
func (c *conn) LocalAddr() net.Addr               { return address(c.link.from.name) }
func (c *conn) RemoteAddr() net.Addr              { return address(c.link.to.name) }
