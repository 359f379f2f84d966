// Package mite runs a cell's sidecar: it joins the API that builds call, the driver that starts
// them, and the roles that are written for Jenkins.
package mite

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cell/budget"
	"github.com/varroa-fleet/recorder/internal/cell/mite/api"
	"github.com/varroa-fleet/recorder/internal/cell/mite/builds"
	"github.com/varroa-fleet/recorder/internal/cell/mite/casc"
	"github.com/varroa-fleet/recorder/internal/cell/mite/cell"
)

// Run serves until ctx ends. The configuration must be valid.
func Run(ctx context.Context, cfg Config, recorder *client.Client, logger *slog.Logger) error {
	token, err := openToken(cfg.TokenFile, logger)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", cfg.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	defer func() { _ = listener.Close() }()
	if address, ok := listener.Addr().(*net.TCPAddr); !ok || !address.IP.IsLoopback() {
		return fmt.Errorf("--listen %s leads to %s, which is not a loopback address", cfg.Listen, listener.Addr())
	}
	url := "http://" + listener.Addr().String()
	self := cell.New(cfg.Cell, cfg.Instance, recorder, logger)
	runner, err := builds.New(cfg.Builds, self, builds.API{URL: url, TokenFile: token.path})
	if err != nil {
		return err
	}

	// The API outlives ctx, because builds that are being stopped still release their locks.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServing()
	server := newServer(serving, logger, api.New(serving, api.Config{
		Cell: self, Budgets: cfg.Budgets, Token: token.current, RunOf: runner.RunOf, NoteWait: runner.NoteWait,
		CheckSelfCompletion: runner.CheckSelfCompletion, SharesFiles: cfg.Builds.Driver == builds.Exec,
		Granted: runner.Granted,
	}))
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var parts sync.WaitGroup
	parts.Go(func() { self.Follow(serving) })
	parts.Go(func() { casc.Run(ctx, cfg.roles(), self.Config, logger, runner.Jenkins()) })
	parts.Go(func() {
		defer stop()
		if failure := server.Serve(listener); !errors.Is(failure, http.ErrServerClosed) {
			err = fmt.Errorf("serve %s: %w", url, failure)
		}
	})
	logger.Info("the mite is listening", "url", url, "instance", cfg.Instance)

	runner.Run(ctx)
	stop()
	stopServing()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if server.Shutdown(grace) != nil {
		_ = server.Close()
	}
	parts.Wait()
	return err
}

// newServer returns a server whose long polls are cut short when ctx ends.
func newServer(ctx context.Context, logger *slog.Logger, handler http.Handler) *http.Server {
	return &http.Server{
		Handler:        handler,
		BaseContext:    func(net.Listener) context.Context { return ctx },
		ReadTimeout:    budget.Reply,
		WriteTimeout:   budget.Reply,
		IdleTimeout:    2 * time.Minute,
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
}
