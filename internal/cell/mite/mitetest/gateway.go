package mitetest

import (
	"context"
	"errors"
	"log/slog"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cell/gateway"
)

// UseGateway runs a gateway until the test ends. The mite calls it from its next Start on.
func (m *Mite) UseGateway() {
	m.t.Helper()
	cfg := gateway.Config{Listen: FreeAddress(m.t), HTTPListen: FreeAddress(m.t), Budget: m.Config.Budgets.Gateway}
	recorder, err := client.New(client.Config{Endpoints: []string{m.endpoint}, CallTimeout: cfg.Budget})
	Check(m.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- gateway.Run(ctx, cfg, recorder, slog.New(slog.DiscardHandler)) }()
	m.t.Cleanup(func() {
		m.Stop()
		cancel()
		if err := errors.Join(<-ended, recorder.Close()); err != nil {
			m.t.Error(err)
		}
	})
	AwaitHealth(m.t, "http://"+cfg.HTTPListen)
	m.endpoint = cfg.Listen
}
