package supervise

import (
	"encoding/gob"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// instant is a reading of the machine's monotonic clock. Unlike a duration it stays true while it
// lies in a socket, and unlike the wall clock it never jumps.
type instant time.Duration

func now() instant {
	var ts unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts); err != nil {
		panic("read the monotonic clock: " + err.Error())
	}
	return instant(ts.Nano())
}

// instantOf errs on the early side if this process is paused between its two readings.
func instantOf(t time.Time) instant {
	base := now()
	return base.add(time.Until(t))
}

func (i instant) add(d time.Duration) instant { return i + instant(d) }

// order is a message from the holder to the guard.
type order struct {
	Will       []byte // in the first order only
	Start      *start // in the second order only
	ValidUntil instant
	Signal     syscall.Signal // the holder caught it
	Stop       bool           // the lease is lost
}

type start struct {
	Command     Command
	Holder      int
	HolderGroup int
	OuterGuard  int
}

// report is a message from the guard to the holder. One field is set.
type report struct {
	Pid    int // of the command, and so of its process group
	Note   string
	Result *result
}

type result struct {
	Status     int
	StartErrno syscall.Errno
	Stopped    bool
	Survivors  bool
}

func (r *result) outcome(name string) (int, error) {
	switch {
	case r.Survivors:
		return 0, ErrSurvivors
	case r.Stopped:
		return 0, ErrStopped
	case r.StartErrno != 0:
		return 0, &StartError{Name: name, Err: r.StartErrno}
	}
	return r.Status, nil
}

// linkBacklog is how many messages wait in each direction, on top of the socket's own buffer.
const linkBacklog = 64

// link is one end of the socket between holder and guard. Neither may ever wait for the other,
// who could be frozen.
type link[Out, In order | report] struct {
	// received closes when the other process is gone.
	received chan In
	outgoing chan Out
	flushed  chan struct{}
	socket   *os.File
}

func newLink[Out, In order | report](fd int) *link[Out, In] {
	_ = syscall.SetNonblock(fd, true) // only so that close interrupts the reader
	l := &link[Out, In]{
		received: make(chan In, linkBacklog),
		outgoing: make(chan Out, linkBacklog),
		flushed:  make(chan struct{}),
		socket:   os.NewFile(uintptr(fd), "guard link"),
	}
	go func() {
		defer close(l.received)
		for decoder := gob.NewDecoder(l.socket); ; {
			var message In
			if decoder.Decode(&message) != nil {
				return
			}
			l.received <- message
		}
	}()
	go func() {
		defer close(l.flushed)
		encoder := gob.NewEncoder(l.socket)
		for message := range l.outgoing {
			_ = encoder.Encode(message) // a dead peer shows as the end of received
		}
	}()
	return l
}

// send drops the message if the peer has long stopped reading. That is safe: a guard that misses
// orders stops the command early, and a holder that misses the result kills whatever is left.
func (l *link[Out, In]) send(message Out) {
	select {
	case l.outgoing <- message:
	default:
	}
}

// close delivers what was sent, and hangs up.
func (l *link[Out, In]) close() {
	close(l.outgoing)
	<-l.flushed
	_ = l.socket.Close()
}
