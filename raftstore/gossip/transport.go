package gossip

import (
	"net"
	"sync"

	"github.com/hashicorp/memberlist"
)

// limitedTransport passes memberlist's TCP connections through a listener that may refuse some. The library opens
// its own port, and accepts without limit.
type limitedTransport struct {
	*memberlist.NetTransport
	admitted chan net.Conn
	closed   chan struct{}
	close    func()
}

func newLimitedTransport(conf *memberlist.Config, limit func(net.Listener) net.Listener) (*limitedTransport, error) {
	inner, err := memberlist.NewNetTransport(&memberlist.NetTransportConfig{
		BindAddrs: []string{conf.BindAddr}, BindPort: conf.BindPort, Logger: conf.Logger,
	})
	if err != nil {
		return nil, err
	}
	t := &limitedTransport{NetTransport: inner, admitted: make(chan net.Conn), closed: make(chan struct{})}
	t.close = sync.OnceFunc(func() { close(t.closed) })
	go t.admit(limit(streams{t}))
	return t, nil
}

func (t *limitedTransport) admit(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		select {
		case t.admitted <- conn:
		case <-t.closed:
			_ = conn.Close()
		}
	}
}

func (t *limitedTransport) StreamCh() <-chan net.Conn { return t.admitted }

func (t *limitedTransport) Shutdown() error {
	defer t.close()
	return t.NetTransport.Shutdown()
}

// streams is the library's channel of connections, as a listener.
type streams struct{ t *limitedTransport }

func (s streams) Accept() (net.Conn, error) {
	select {
	case conn := <-s.t.NetTransport.StreamCh():
		return conn, nil
	case <-s.t.closed:
		return nil, net.ErrClosed
	}
}

func (s streams) Close() error   { return s.t.Shutdown() }
func (s streams) Addr() net.Addr { return &net.TCPAddr{Port: s.t.GetAutoBindPort()} }
